//! Routing orders from files to files: exactly, on untidy input, and through crashes.

use std::{thread::sleep, time::Instant};

use flumen_tests::{
    files,
    flow::Flow,
    on_both_backends,
    orders::{self, Differences},
    rig::{Backend, Rig},
    site::Site,
};

use crate::attribute;

on_both_backends!(
    the_benchmark_flow_routes_each_order_once,
    untidy_files_route_like_clean_ones,
    a_bad_line_fails_alone
);

fn route_flow() -> Flow {
    let extract = "properties: { Destination: flowfile-attribute }, dynamic: { food: $.food, amount: $.amount }";
    let routes = r#"properties: { Default Route: other, Routes: [
        { name: review, when: "${amount:toDecimal():gt(900)}" },
        { name: pizza, when: "${food:equals('pizza')}" },
        { name: tacos, when: "${food:equals('tacos')}" }] }"#;
    let merge = r#"terminate: [original], properties: { Correlation Attribute Name: route.name,
        Minimum Number of Entries: 500, Maximum Number of Entries: 500, Max Bin Age: 100 millis,
        Delimiter Strategy: Text, Demarcator: "\n", Footer: "\n" }"#;
    Flow::of_lines()
        .with("extract", "EvaluateJsonPath", extract)
        .with("route", "RouteOnExpression", routes)
        .with("merge", "MergeContent", merge)
        .with("name", "UpdateAttribute", r#"dynamic: { filename: "${uuid}.jsonl" }"#)
        .with("write", "PutFile", r#"properties: { Directory: "out/${route.name}" }, terminate: [success]"#)
        .connect("extract", "matched", "route")
        .connect("route", "[review, pizza, tacos, other]", "merge")
        .connect("merge", "merged", "name")
        .connect("name", "success", "write")
        .keep("route", "failure")
        .keep("merge", "failure")
        .keep("write", "failure")
}

fn put_orders(site: &Site, files: usize, each: usize) -> String {
    let put = |file: usize| {
        let orders = orders::generate(file * each, each);
        site.put(&format!("in/{file}.jsonl"), &orders);
        orders
    };
    (0..files).map(put).collect()
}

fn await_routed(site: &Site, input: &str) {
    site.await_status("every order to be written", |status| {
        status.queued("extract-failure") == status.queued_in_all()
            && orders::compare(input, &site.path("out")).missing == 0
    });
    orders::assert_routed(input, &site.path("out"));
}

fn the_benchmark_flow_routes_each_order_once(backend: Backend) {
    let path = files::shared("flows/route.yaml");
    if !path.exists() {
        return eprintln!("not run: {} is absent", path.display());
    }
    let rig = Rig::start(backend, files::read_text(&path).replace("\nname: route", "\nname: test"));
    let input = put_orders(&rig, 4, 5000);
    rig.await_sent("merge", "original", 20_000);
    rig.await_status("the last write", |status| status.sent("write", "success") == status.sent("merge", "merged"));
    orders::assert_routed(&input, &rig.path("out"));
}

#[test]
fn until_idle_takes_what_is_there_and_reports_it() {
    let site = Site::default();
    let input = put_orders(&site, 25, 800);
    let report = site.run_until_idle(route_flow()).expect_code(0).json();
    orders::assert_routed(&input, &site.path("out"));
    assert!(files::all_under(&site.path("in")).is_empty(), "an input file is left");
    assert_eq!(report["processors"]["read"]["out"]["success"], 25);
    assert_eq!(report["processors"]["route"]["in"], 20_000);

    let again = site.run_until_idle(route_flow()).expect_code(0).json();
    assert_eq!(again["processors"]["route"]["in"], 0, "counts are since this start");
    orders::assert_routed(&input, &site.path("out"));
}

fn untidy_files_route_like_clean_ones(backend: Backend) {
    let rig = Rig::start(backend, route_flow());
    let parts = [0, 20, 40, 60].map(|first| orders::generate(first, 20));
    rig.put("in/marked", format!("\u{feff}{}", parts[0]));
    rig.put("in/crlf", parts[1].replace('\n', "\r\n"));
    rig.put("in/unended", parts[2].trim_end());
    rig.put("in/spaced", parts[3].replace('\n', "\n\n"));
    rig.put("in/empty", "");
    await_routed(&rig, &parts.concat());
    assert_eq!(rig.status().queued_in_all(), 0);
}

fn a_bad_line_fails_alone(backend: Backend) {
    let rig = Rig::start(backend, route_flow());
    let (before, after) = (orders::generate(0, 10), orders::generate(10, 10));
    rig.put("in/mixed", format!("{before}this is not JSON\n{after}"));
    let failed = &rig.await_listed("extract-failure", 1)[0];
    assert_eq!(failed["size"], "this is not JSON".len());
    assert_eq!(attribute(failed, "error.component"), "extract");
    assert!(attribute(failed, "error.message").contains("JSON"), "{failed}");
    await_routed(&rig, &(before + &after));
}

#[test]
fn flowfiles_left_waiting_give_status_3_and_can_be_seen_afterwards() {
    let site = Site::default();
    site.put("in/bad", "not JSON\n");
    let report = site.run_until_idle(route_flow()).expect_code(3).json();
    assert_eq!(report["connections"]["extract-failure"]["count"], 1);
    let status = site.flumen("status test --data-dir data --json").expect_code(0).json();
    assert_eq!(status["connections"]["extract-failure"]["count"], 1);
    let listed = site.flumen("queue list test/extract-failure --data-dir data --json").expect_code(0).json();
    assert_eq!(listed[0]["size"], 8);
}

#[test]
fn a_second_run_on_the_same_data_is_refused() {
    let rig = Rig::start(Backend::Embedded, route_flow());
    let port = flumen_tests::net::free_port();
    rig.flumen(&format!("run flow.yaml --data-dir data --listen 127.0.0.1:{port}"))
        .expect_code(1)
        .expect_words(&["data"]);
    await_routed(&rig, &put_orders(&rig, 1, 10));
}

#[test]
fn sigkill_at_any_moment_loses_no_order() {
    let whole_run = {
        let site = Site::default();
        put_orders(&site, 5, 4000);
        let started = Instant::now();
        site.run_until_idle(route_flow()).expect_code(0);
        started.elapsed()
    };
    let mut interrupted = 0;
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let site = Site::default();
        site.put("flow.yaml", route_flow().to_string());
        let input = put_orders(&site, 5, 4000);
        for _ in 0..3 {
            let mut run = site.spawn_run("--until-idle");
            sleep(whole_run.mul_f64(random.f64() * 0.8));
            interrupted += usize::from(run.is_running());
            run.kill();
        }
        site.run_until_idle(route_flow()).expect_code(0);
        // Writing a file is an effect on the outside world, which a crash may repeat.
        let differences = Differences { repeated: 0, ..orders::compare(&input, &site.path("out")) };
        assert_eq!(differences, Differences::default(), "with seed {seed}");
        assert!(files::all_under(&site.path("in")).is_empty(), "with seed {seed}, an input file is left");
    }
    assert!(interrupted > 0, "every run had ended before it was killed");
}

#[test]
fn the_example_of_the_readme_gives_the_same_report_every_time() {
    let site = flumen_tests::site::Site::default();
    let command = format!("run {}/../examples/orders.yaml --until-idle", env!("CARGO_MANIFEST_DIR"));
    let reports = [(); 2].map(|()| site.flumen(&command).expect_code(0).stdout);
    assert_eq!(reports[0], reports[1]);
    assert!(
        include_str!("../../README.md").contains(reports[0].split_once("\n\n").unwrap().1.trim_end()),
        "{}",
        reports[0]
    );
    assert_eq!(site.texts("out").concat().lines().count(), 10);
}
