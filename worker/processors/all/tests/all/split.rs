use flumen_processor::runner::block_on;

use crate::*;

const ONE_LINE: Pairs = &[("Line Split Count", "1")];

#[test]
fn blank_lines_at_the_end_make_no_splits() {
    let outcome = run("SplitText", ONE_LINE, &[], format!("a\nb\n{}", "\n".repeat(500)));
    assert_eq!(outcome.texts("splits"), ["a", "b"]);
    assert_eq!(outcome.attributes("splits", "fragment.count"), [Some("2"); 2]);
}

#[test]
fn a_size_limit_leaves_no_stray_newline() {
    let properties = [("Line Split Count", "0"), ("Maximum Fragment Size", "9 B")];
    let outcome = run("SplitText", &properties, &[], "aa\r\nbb\r\n\na very long line\ncc\ndd");
    assert_eq!(outcome.texts("splits"), ["aa\r\nbb", "a very long line", "cc\ndd"]);
}

#[test]
fn files_as_people_save_them_split_like_clean_ones() {
    let properties = [("Line Split Count", "1"), ("Header Line Marker Characters", "#")];
    for content in ["#h\na\nb\n", "\u{feff}#h\na\nb", "#h\na\r\n\r\nb\r\n\r\n"] {
        assert_eq!(run("SplitText", &properties, &[], content).texts("splits"), ["#h\na", "#h\nb"]);
    }
    assert_reason(run("SplitText", ONE_LINE, &[], b"\xff\xfea\0\n\0".to_vec()).only("failure"), "UTF-16");
}

#[test]
fn splits_do_not_depend_on_where_chunks_end() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let text: String =
            (0..random.usize(..400)).map(|_| char::from(*random.choice(b"aab,\n\n\r").unwrap())).collect();
        let sequence = random.choice(["a", "aa", "ab", "aba", "a\n\n", "aaab,"]).unwrap();
        let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.is_empty()).collect();
        let parts: Vec<_> = text.split(sequence).filter(|part| !part.is_empty() || text.is_empty()).collect();
        let by_sequence = trial("SplitContent", &[("Byte Sequence Format", "Text"), ("Byte Sequence", sequence)], &[]);
        for (trial, expected) in [(trial("SplitText", ONE_LINE, &[]), lines), (by_sequence, parts)] {
            let mut runner = with_tiny_chunks(trial, random.u64(1..9));
            let content = if random.bool() {
                stored(&runner, text.as_bytes())
            } else {
                scattered(text.as_bytes(), 9, &mut random)
            };
            let outcome = runner.enqueue(content, &[]).run_blocking().unwrap();
            assert_eq!(outcome.texts("splits"), expected, "{text:?} by {sequence:?}");
            for (split, index) in outcome.get("splits").iter().zip(1..) {
                assert_eq!(split.attributes["fragment.index"], index.to_string());
                assert_eq!(split.attributes["fragment.count"], expected.len().to_string());
            }
        }
    }
}

#[test]
fn a_large_text_is_split_in_chunks_that_copy_nothing_and_replay_alike() {
    let text: String = (0..30_000).map(|number| format!("{number:099}\n")).chain(["x".repeat(3 << 20)]).collect();
    let mut runner = start("SplitText", ONE_LINE, &[]);
    let content = stored(&runner, text.as_bytes());
    let uuid = flumen_model::Id::random().to_string();
    let mut split = || block_on(runner.enqueue(content.clone(), &[("uuid", &uuid)]).run_batches()).unwrap();
    let (outputs, replay) = (split(), split());
    assert_eq!(outputs.iter().map(|output| output.batch.len()).sum::<usize>(), 30_002);
    for (output, again) in outputs.iter().zip(&replay) {
        assert!(output.batch.len() <= 8192);
        assert_eq!(output.batch.contents().unstored_bytes(), 0);
        assert!(output.batch.iter().map(|split| split.id()).eq(again.batch.iter().map(|split| split.id())));
    }
}

#[test]
fn json_that_is_not_one_array_fails() {
    for content in ["null", "[1]\n[2]", "{\"a\":1}"] {
        let outcome = run("SplitJson", &[("JsonPath Expression", "$")], &[], content);
        assert_eq!((outcome.texts("failure"), outcome.outputs.len()), (vec![content.into()], 1));
    }
    assert_eq!(run("SplitJson", &[("JsonPath Expression", "$")], &[], "\u{feff}[1,2]\r\n").texts("split"), ["1", "2"]);
}

#[test]
fn a_streamed_array_splits_like_a_small_one() {
    let padding = " ".repeat(4 << 20);
    for array in
        [r#"[{"a":"],\"\\"}, [1,[2]] ,null,"x,y",1.50]"#, "[ ]", "[1,]", "[,1]", "[1 2]", "[{]}]", "[1", "[1][2]"]
    {
        let split = |content: String| {
            let mut runner = start("SplitJson", &[("JsonPath Expression", "$[*]")], &[]);
            let content = stored(&runner, content.as_bytes());
            let outcome = runner.enqueue(content, &[]).run_blocking().unwrap();
            (outcome.texts("split").join("\n"), outcome.get("split").len(), outcome.get("failure").len())
        };
        assert_eq!(split(format!("\u{feff}\r\n{array}{padding}")), split(array.to_owned()), "{array}");
    }
}
