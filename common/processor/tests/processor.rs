use std::sync::Arc;
use std::time::{Duration, Instant};

use flumen_model::{Batch, BatchBuilder, Column, FlowFile};
use flumen_processor::runner::{Outcome, Runner, World, block_on};
use flumen_processor::*;

const LEFT: Relationship = Relationship(0);
const RIGHT: Relationship = Relationship(1);

fn runner(processor: Processor, world: &World, contents: &[&str]) -> Runner {
    let outlet = |name: &str| Outlet { name: name.to_owned(), presence: Presence::Required };
    let mut runner = Runner::new("tested", processor, ["left", "right", "failure"].map(outlet).into(), world);
    for content in contents {
        runner.enqueue(*content, &[("old", content)]);
    }
    runner
}

fn run(processor: Processor, contents: &[&str]) -> Outcome {
    runner(processor, &World::default(), contents).run_blocking().unwrap()
}

fn text(flowfile: FlowFile<'_>) -> &str {
    flowfile.attribute("old").unwrap()
}

/// A processor of any kind that decides row by row.
struct Each(fn(FlowFile<'_>, &mut Verdicts, &Context) -> Result<Relationship, Error>);

impl Transform for Each {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        out.each(|flowfile, out| self.0(input.flowfile(flowfile.row), out, cx))
    }
}

impl Expander for Each {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        self.0(input, out, cx)
    }
}

#[async_trait]
impl Call for Each {
    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        self.transform(input, out, cx)
    }

    fn rows_per_call(&self) -> usize {
        100
    }
}

#[test]
fn a_panic_is_narrowed_to_one_flowfile() {
    let touchy = || {
        Each(|flowfile, _, cx| {
            cx.state().entry("seen".to_owned()).or_default().push_str(text(flowfile));
            if text(flowfile) == "!" { panic!("boom") } else { Ok(LEFT) }
        })
    };
    for processor in [Processor::transform(touchy()), Processor::expander(touchy()), Processor::call(touchy())] {
        let is_transform = matches!(processor.behaviour, Behaviour::Transform(_));
        let mut runner = runner(processor, &World::default(), &["a", "b", "c", "!", "d"]);
        let outcome = runner.run_blocking().unwrap();
        assert_eq!(outcome.texts("left"), ["a", "b", "c", "d"]);
        assert_eq!(outcome.only("failure").attributes["error.message"], "the processor panicked: boom");
        assert!(!is_transform || runner.context().state()["seen"] == "abcd", "attempts that failed leave no state");
    }
}

#[test]
fn a_flowfile_that_fails_or_goes_back_has_no_change_copy_or_child() {
    let busy = Each(|flowfile, out, _| {
        out.set(flowfile.row, "new", "1");
        out.remove("old", Some(vec![flowfile.row as u32]));
        out.set_bytes(flowfile.row, b"changed")?;
        out.copy(flowfile.row, RIGHT);
        out.child(flowfile.row, RIGHT, |content| content.append_bytes(b"child"))?;
        match text(flowfile) {
            "bad" => Err(Error::failed("no")),
            "later" => Err(Error::unavailable("down")),
            "lost" => Err(Error::Damaged("gone".to_owned())),
            _ => Ok(LEFT),
        }
    });
    let outcome = run(Processor::transform(busy), &["bad", "good", "later", "lost"]);
    let good = outcome.only("left");
    assert_eq!((&*good.text(), good.attribute("new"), good.attribute("old")), ("changed", Some("1"), None));
    assert_eq!(outcome.texts("right"), ["child", "changed"]);
    for (sample, content) in
        [(outcome.only("failure"), "bad"), (&outcome.returned[0], "later"), (&outcome.quarantined[0], "lost")]
    {
        assert_eq!((&*sample.text(), sample.attribute("new"), sample.attribute("old")), (content, None, Some(content)));
    }
    assert_eq!(outcome.only("failure").attributes["error.component"], "tested");
}

#[test]
fn a_forgotten_flowfile_fails() {
    struct Forgetful;

    impl Transform for Forgetful {
        fn transform(&self, _: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
            out.route(0, LEFT);
            Ok(())
        }
    }

    assert_eq!(run(Processor::transform(Forgetful), &["a", "b"]).texts("failure"), ["b"]);
}

#[test]
fn children_come_in_chunks_with_distinct_uuids_that_a_replay_repeats() {
    let prolific = Each(|flowfile, out, _| {
        (0..10_000).try_for_each(|_| out.child(flowfile.row, RIGHT, |_| {}).map(drop))?;
        Ok(LEFT)
    });
    let mut runner = runner(Processor::expander(prolific), &World::default(), &[]);
    let input = batch(&["a", "b"]);
    let mut ids = || {
        let outputs = block_on(runner.enqueue_batch(input.clone()).run_batches()).unwrap();
        assert!(outputs.iter().all(|output| output.batch.len() <= 8192));
        outputs.iter().flat_map(|output| output.batch.iter().map(|flowfile| flowfile.id())).collect::<Vec<_>>()
    };
    let first = ids();
    assert_eq!(first.iter().collect::<std::collections::HashSet<_>>().len(), 20_002);
    assert!(first == ids());
}

fn batch(contents: &[&str]) -> Batch {
    let mut batch = BatchBuilder::default();
    for content in contents {
        batch.push_bytes(content.as_bytes()).set("old", content);
    }
    batch.finish()
}

/// Takes the first and third members of a group once it has three, and all of them after a second or when urged.
struct OddOnes(u32);

impl Tally for OddOnes {
    fn add(&mut self, arrivals: &Batch) {
        self.0 += arrivals.len() as u32;
    }

    fn due(&mut self, age: Duration, urge: Urge, _: &Context) -> Due {
        match self.0 {
            3.. => Due::Bins(vec![vec![0, 2]]),
            all if urge != Urge::None || age >= Duration::from_secs(1) => Due::Bins(vec![(0..all).collect()]),
            _ => Due::At(Duration::from_secs(1)),
        }
    }
}

impl Gatherer for OddOnes {
    fn keys(&self, _: &Batch) -> Column {
        Column::absent()
    }

    fn is_keyed(&self) -> bool {
        false
    }

    fn max_groups(&self) -> usize {
        2
    }

    fn tally(&self, _: Option<&str>) -> Box<dyn Tally> {
        Box::new(Self(0))
    }

    fn gather(&self, bin: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
        assert!(bin.iter().all(|member| text(member) != "!"));
        out.join(LEFT, bin.contents().joined(), Vec::new());
        out.route_all(RIGHT);
        Ok(())
    }
}

#[test]
fn groups_give_up_what_is_due_and_keep_the_rest() {
    let runner = runner(Processor::gatherer(OddOnes(0)), &World::default(), &[]);
    let (mut groups, start) = (Groups::new(Arc::new(OddOnes(0))), Instant::now());
    let at = |millis| start + Duration::from_millis(millis);
    let add = |groups: &mut Groups<u64>, key: &str, contents: &[&str], millis| {
        groups.add(Some(key.to_owned()), Part { batch: batch(contents), arrived: at(millis), tag: millis });
    };
    let due = |groups: &mut Groups<u64>, millis, drain| {
        let member = |part: &Part<u64>| {
            part.batch.iter().map(|member| format!("{}@{} ", text(member), part.tag)).collect::<String>()
        };
        groups
            .take_due(at(millis), drain, runner.context())
            .iter()
            .map(|bin| bin.iter().map(member).collect())
            .collect::<Vec<String>>()
    };
    add(&mut groups, "x", &["a"], 0);
    add(&mut groups, "x", &["b", "c"], 100);
    assert_eq!(due(&mut groups, 100, false), ["a@0 c@100 "]);
    assert!(due(&mut groups, 1000, false).is_empty());
    assert_eq!((groups.rows(), groups.next_timer()), (1, Some(at(1100))), "the rest has its own age");
    assert_eq!(due(&mut groups, 1100, false), ["b@100 "]);
    ["p", "q", "r"].into_iter().for_each(|key| add(&mut groups, key, &[key], 2000));
    assert_eq!(due(&mut groups, 2000, false), ["p@2000 "], "the oldest makes room");
    assert_eq!(due(&mut groups, 2000, true), ["q@2000 ", "r@2000 "]);
    assert_eq!((groups.rows(), groups.next_timer()), (0, None));
}

#[test]
fn a_bin_fails_as_one_and_its_uuid_ignores_the_order_of_arrival() {
    let outcome = run(Processor::gatherer(OddOnes(0)), &["a", "b", "!"]);
    assert_eq!((outcome.texts("failure"), outcome.texts("left")), (vec!["a".into(), "!".into()], vec!["b".into()]));
    let (mut runner, input) = (runner(Processor::gatherer(OddOnes(0)), &World::default(), &[]), batch(&["a", "b"]));
    let mut joined =
        |rows| runner.enqueue_batch(input.select(rows)).run_blocking().unwrap().only("left").attributes["uuid"].clone();
    assert_eq!(joined(&[0, 1]), joined(&[1, 0]));
}

#[test]
fn a_parked_flowfile_stays_on_its_line_until_its_claim_is_settled() {
    struct Shuttle;

    #[async_trait]
    impl Call for Shuttle {
        async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
            match (text(input.flowfile(0)), cx.lines.take("line", "key").await?) {
                ("take", Some(parked)) => out.adopt(0, LEFT, parked.flowfile, parked.claim),
                ("take" | "peek", _) => {}
                _ => out.park(0, "line", "key"),
            }
            if !out.is_decided(0) {
                out.route(0, RIGHT);
            }
            Ok(())
        }
    }

    let world = World::default();
    let shuttle = |contents| runner(Processor::call(Shuttle), &world, contents).run_blocking().unwrap();
    assert_eq!(shuttle(&["a", "b"]).parked.len(), 2);
    assert_eq!(shuttle(&["peek", "take", "take", "take"]).texts("left"), ["a", "b"]);
}

#[test]
fn the_cache_refuses_a_write_over_a_newer_value() {
    let cache = World::default().cache;
    let write = |stamp| {
        block_on(cache.write(vec![CacheWrite { key: "k".into(), stamp, value: Some("v".into()), lifetime: None }]))
            .unwrap()[0]
    };
    let stamp = block_on(cache.read(&["k".into()])).unwrap()[0].stamp;
    assert_eq!((write(stamp), write(stamp)), (true, false));
}

#[test]
fn character_sets_keep_every_byte_or_refuse() {
    let bytes: Vec<u8> = (0..=255).collect();
    let latin1 = Charset::named("iso-8859-1").unwrap();
    assert_eq!(latin1.encode(&latin1.decode(&bytes).unwrap()).unwrap(), bytes);
    assert!(latin1.encode("€").is_err() && Charset::UTF8.decode(&bytes).is_err());
    for name in ["UTF-16", "UTF-16LE", "UTF-16BE", "windows-1252", "utf8"] {
        let charset = Charset::named(name).unwrap();
        assert_eq!(charset.decode(&charset.encode("é€").unwrap()).unwrap(), "é€");
    }
}
