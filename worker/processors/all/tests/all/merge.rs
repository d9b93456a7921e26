use std::io::{Cursor, Read};
use std::time::Duration;

use flumen_model::Id;

use crate::*;

fn defragmenter(properties: Pairs) -> Runner {
    trial("MergeContent", properties, &[]).property("Merge Strategy", "Defragment").start().unwrap()
}

/// Enqueues fragments of a whole of three, each with its index as content and the uuid that a split would give it.
fn feed(runner: &mut Runner, whole: &str, split: Id, indexes: &[u64]) -> Outcome {
    for index in indexes {
        let (uuid, index) = (split.nth(*index).to_string(), index.to_string());
        let attributes =
            [("uuid", &*uuid), ("fragment.identifier", whole), ("fragment.index", &index), ("fragment.count", "3")];
        runner.enqueue(&*index, &attributes);
    }
    runner.run_blocking().unwrap()
}

#[test]
fn one_fragment_is_enough_to_carry_the_count() {
    let mut runner = defragmenter(&[]);
    runner.enqueue("b", &[("fragment.identifier", "w"), ("fragment.index", "2"), ("fragment.count", "2")]);
    runner.enqueue("a", &[("fragment.identifier", "w"), ("fragment.index", "1")]);
    assert_eq!(runner.run_blocking().unwrap().texts("merged"), ["ab"]);
}

#[test]
fn replayed_fragments_are_merged_once() {
    let (mut runner, split) = (defragmenter(&[]), Id::random());
    assert_eq!(feed(&mut runner, "w", split, &[2, 0, 2]).waiting, 3);
    assert_eq!(feed(&mut runner, "w", split, &[1, 0]).texts("merged"), ["012"]);
    for replay in [&[1][..], &[0, 1, 2]] {
        let outcome = feed(&mut runner, "w", split, replay);
        assert_eq!((outcome.get("original").len(), outcome.outputs.len(), outcome.waiting), (replay.len(), 1, 0));
    }
    assert_eq!(
        feed(&mut runner, "w", Id::random(), &[0, 1, 2]).texts("merged"),
        ["012"],
        "an identifier can be used again"
    );
}

#[test]
fn any_number_of_wholes_can_be_open_and_the_memory_of_them_is_bounded() {
    let mut runner = defragmenter(&[("Maximum Number of Bins", "5")]);
    for index in ["0", "1"] {
        for whole in 0..4000 {
            runner.enqueue(
                index,
                &[("fragment.identifier", &whole.to_string()), ("fragment.index", index), ("fragment.count", "2")],
            );
        }
    }
    assert_eq!(runner.run_blocking().unwrap().texts("merged"), ["01"; 4000]);
    assert!(runner.context().state().iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() < 260 << 10);
}

#[test]
fn an_incomplete_whole_waits_and_fails_only_by_age() {
    let mut runner = defragmenter(&[("Max Bin Age", "1 min")]);
    assert_eq!(feed(&mut runner, "w", Id::random(), &[0, 1]).waiting, 2);
    let outcome = runner.skip_time(Duration::from_secs(61)).run_blocking().unwrap();
    assert_eq!(outcome.texts("failure"), ["0", "1"]);
    assert_reason(&outcome.get("failure")[0], "is 3, but 2 arrived");
}

#[test]
fn a_header_needs_a_delimiter_strategy() {
    assert_eq!(run("MergeContent", &[("Header", "h")], &[], "a").texts("merged"), ["a"]);
}

#[test]
fn a_small_bin_waits_for_its_age() {
    let mut runner = start("MergeContent", &[("Minimum Number of Entries", "3"), ("Max Bin Age", "1 min")], &[]);
    assert_eq!(runner.drains(false).enqueue("a", &[]).enqueue("b", &[]).run_blocking().unwrap().waiting, 2);
    let outcome = runner.skip_time(Duration::from_secs(60)).run_blocking().unwrap();
    let merged = outcome.only("merged");
    assert_eq!((&*merged.text(), merged.attribute("merge.reason")), ("ab", Some("TIMEOUT")));
    assert!(merged.attributes["merge.bin.age"].parse::<u64>().unwrap() >= 60_000);
    assert_eq!(outcome.attributes("original", "merge.uuid"), [merged.attribute("uuid"); 2]);
}

#[test]
fn a_terminator_goes_where_it_is_told_and_a_failing_check_fails_alone() {
    for (insertion, bins) in
        [("Last in Bin", &["a!", "b"][..]), ("First in New Bin", &["a", "!b"]), ("Isolated", &["a", "!", "b"])]
    {
        let check = ("Bin Termination Check", "${literal(1):divide(${n}):equals(1)}");
        let mut runner = start("MergeContent", &[check, ("FlowFile Insertion Strategy", insertion)], &[]);
        for (content, n) in [("a", "2"), ("!", "1"), ("bad", "0"), ("b", "2")] {
            runner.enqueue(content, &[("n", n)]);
        }
        let outcome = runner.run_blocking().unwrap();
        assert_eq!(
            (outcome.texts("merged"), outcome.texts("failure")),
            (bins.iter().map(|bin| (*bin).into()).collect(), vec!["bad".into()])
        );
    }
}

#[test]
fn packing_keeps_every_flowfile_once_and_within_the_limits() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..100 {
        let (min, max, size) = (random.usize(1..5), random.usize(5..12), random.usize(5..60));
        let limits = [min.to_string(), max.to_string(), format!("{size} B")];
        let names = ["Minimum Number of Entries", "Maximum Number of Entries", "Maximum Group Size"];
        let mut properties: Vec<_> = names.into_iter().zip(limits.iter().map(String::as_str)).collect();
        properties.extend([("Correlation Attribute Name", "k"), ("Maximum Number of Bins", "2")]);
        let (mut runner, mut sent, mut merged) = (start("MergeContent", &properties, &[]), Vec::new(), Vec::new());
        for round in 0..5 {
            for _ in 0..random.usize(..30) {
                let key = random.choice(["x", "y", "z"]).unwrap();
                sent.push(format!("{key}{}{};", sent.len(), " ".repeat(random.usize(..9))));
                runner.enqueue(sent[sent.len() - 1].as_str(), &[("k", key)]);
            }
            for bin in runner.drains(round == 4).run_blocking().unwrap().get("merged") {
                let members: Vec<_> = bin.text().split_inclusive(';').map(str::to_owned).collect();
                assert!(members.len() <= max && (bin.content.len() <= size || members.len() == 1));
                assert!(members.iter().all(|member| member.starts_with(&bin.attributes["k"])));
                merged.extend(members);
            }
        }
        sent.sort();
        merged.sort();
        assert_eq!(merged, sent);
    }
}

fn archive(format: &str) -> Vec<u8> {
    let mut runner = start("MergeContent", &[("Merge Format", format), ("Keep Path", "true")], &[]);
    runner
        .enqueue("one", &[("filename", "a.txt"), ("path", "./in/")])
        .enqueue("two", &[("filename", "a.txt"), ("path", "/in")]);
    runner.enqueue("three", &[("filename", &format!("../{}", "é".repeat(90)))]);
    runner.run_blocking().unwrap().only("merged").content.clone()
}

fn read_tar(bytes: &[u8]) -> Vec<(String, String)> {
    let read =
        |entry: tar::Entry<_>| (entry.path().unwrap().display().to_string(), std::io::read_to_string(entry).unwrap());
    tar::Archive::new(bytes).entries().unwrap().map(Result::unwrap).map(read).collect()
}

#[test]
fn archives_hold_every_member_under_a_safe_name() {
    let expected = [("in/a.txt", "one"), ("in/a-2.txt", "two"), (&"é".repeat(90), "three")]
        .map(|(name, text)| (name.to_owned(), text.to_owned()));
    assert_eq!(read_tar(&archive("TAR")), expected);
    let mut zip = zip::ZipArchive::new(Cursor::new(archive("ZIP"))).unwrap();
    assert_eq!(zip.len(), 3);
    for (name, text) in expected {
        assert_eq!(std::io::read_to_string(zip.by_name(&name).unwrap()).unwrap(), text);
    }
}

#[test]
fn packages_hold_attributes_and_content() {
    let start = b"NiFiFF3\0\x03\0\x08filename\0\x05a.txt\0\x04path\0\x05./in/\0\x04uuid\0\x24";
    let (v3, mut rest) = (archive("FlowFile Stream, v3"), Vec::new());
    v3.strip_prefix(start).unwrap()[36..].take(18).read_to_end(&mut rest).unwrap();
    assert_eq!(rest, b"\0\0\0\0\0\0\0\x03oneNiFiFF3");
    assert!(archive("FlowFile Stream, v2").starts_with(&start[7..]));
    let [attributes, content] = &read_tar(&archive("FlowFile Tar, v1"))[..] else { panic!("expected two entries") };
    assert!(attributes.0 == "flowfile.attributes" && attributes.1.contains(r#"<entry key="filename">a.txt</entry>"#));
    assert_eq!(*content, ("flowfile.content".to_owned(), "one".to_owned()));
}
