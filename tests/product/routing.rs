//! RouteOnAttribute and RouteOnExpression.

use flumen_tests::{
    flow::{Flow, lines},
    on_both_backends,
    rig::{Backend, Rig},
};

use crate::{attribute, ids};

on_both_backends!(route_on_attribute_has_three_strategies, route_on_expression_takes_the_first_true_route);

fn route_on_attribute_has_three_strategies(backend: Backend) {
    let mut flow = Flow::of_lines();
    for (name, strategy) in [
        ("each", "Route to Property name"),
        ("all", "Route to 'matched' if all match"),
        ("any", "Route to 'matched' if any matches"),
    ] {
        let tests = r#"dynamic: { small: "${id:lt(2)}", even: "${key:equals('k0')}" }"#;
        flow = flow
            .with(name, "RouteOnAttribute", &format!("properties: {{ Routing Strategy: \"{strategy}\" }}, {tests}"))
            .connect("extract", "matched", name)
            .keep(name, "unmatched");
    }
    let rig = Rig::start(
        backend,
        flow.keep("each", "small").keep("each", "even").keep("all", "matched").keep("any", "matched"),
    );
    rig.put("in/a", lines(0..4, 2));
    for (connection, expected) in [
        ("each-small", &[0, 1][..]),
        ("each-even", &[0, 2]),
        ("each-unmatched", &[3]),
        ("all-matched", &[0]),
        ("all-unmatched", &[1, 2, 3]),
        ("any-matched", &[0, 1, 2]),
        ("any-unmatched", &[3]),
    ] {
        assert_eq!(ids(&rig.await_listed(connection, expected.len())), expected, "{connection}");
    }
}

fn route_on_expression_takes_the_first_true_route(backend: Backend) {
    let routes = r#"properties: { Default Route: rest, Routes: [
        { name: edge, when: "${id:equals('0')}" },
        { name: small, when: "${id:lt(2)}" },
        { name: edge, when: "${id:equals('4')}" },
        { name: small, when: "${literal(6):divide(${id:minus(3)}):gt(100)}" }] }"#;
    let flow = Flow::of_lines().with("route", "RouteOnExpression", routes).connect("extract", "matched", "route");
    let flow = ["edge", "small", "rest", "failure"].into_iter().fold(flow, |flow, name| flow.keep("route", name));
    let rig = Rig::start(backend, flow);
    rig.put("in/a", lines(0..5, 1));
    for (route, expected) in [("edge", &[0, 4][..]), ("small", &[1]), ("rest", &[2])] {
        let routed = rig.await_listed(&format!("route-{route}"), expected.len());
        assert_eq!(ids(&routed), expected, "{route}");
        assert!(routed.iter().all(|flowfile| attribute(flowfile, "route.name") == route));
    }
    let failed = rig.await_listed("route-failure", 1);
    assert_eq!(ids(&failed), [3]);
    assert!(attribute(&failed[0], "error.message").contains("zero"), "{failed:?}");
}
