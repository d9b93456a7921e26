use super::*;

fn given(text: &str, values: &[(&str, &str)], secrets: Secrets) -> Compiled {
    let parameters = values.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    compile(&Bundle { parameters, ..bundle(text) }, &registry(), secrets)
}

fn using(properties: &str, parameters: &str) -> String {
    with_processor(&format!("properties: {{ {properties} }}")) + &format!("parameters: {{ {parameters} }}\n")
}

#[test]
fn a_groups_parameters_hide_and_build_on_those_around_it() {
    let text = using("Text: '#{dir}'", "dir: top")
        + "groups:\n  part:\n    parameters: { dir: '#{dir}/below', leaf: x }\n    processors:
      b: { type: Start, terminate: success, properties: { Text: '#{dir}/#{leaf}' } }";
    let flow = valid(given(&text, &[("dir", "given"), ("part/leaf", "y")], Secrets::Unknown));
    assert_eq!((text_of(&flow, "a"), text_of(&flow, "part/b")), ("given", "given/below/y"));
    assert_errors(&given(&text, &[("dri", "x")], Secrets::Unknown), &["`dri`…`dir`?"]);
}

#[test]
fn a_missing_value_is_reported_once_and_stops_only_its_users() {
    let text = using("Port: '#{port}'", "port: { required: true }")
        .replace("processors:", "processors:\n  b: { type: Start, terminate: success }");
    let compiled = check(&text);
    assert_errors(&compiled, &["`--param port=…"]);
    assert!(!can_start(&compiled, "a") && can_start(&compiled, "b"));
    valid(given(&text, &[("port", "80")], Secrets::Unknown));
}

#[test]
fn a_flow_is_checked_without_its_secrets() {
    let text = using(
        "Port: '#{port}', Template: '${a:append(#{port})}', Remember: true",
        "port: { env: FLUMEN_TEST_NEVER_SET }",
    );
    assert!(processor(&valid(check(&text)), "a").processor.as_ref().unwrap().stateful);
    assert_errors(&given(&text, &[], Secrets::Read), &["`FLUMEN_TEST_NEVER_SET` is not set"]);
    assert_errors(&check(&text.replace("append", "apend")), &["apend"]);
    assert_errors(&given(&text, &[("port", "80")], Secrets::Unknown), &["cannot be given here"]);
}

#[test]
fn a_secret_cannot_shape_the_plan() {
    let secret = "s: { env: HOME }, derived: '#{s}'";
    for text in
        [using("Remember: '#{derived}'", secret), using("", secret).replace("Start", "Start\n    singleton: '#{s}'")]
    {
        for secrets in [Secrets::Read, Secrets::Unknown] {
            let errors = listed(&given(&text, &[], secrets), Severity::Error);
            assert!(errors.iter().any(|error| error.contains("cannot come from a secret")), "{errors:?}");
        }
    }
}

#[test]
fn a_secret_file_is_read_and_never_quoted() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("key"), "hunter2\r\n").unwrap();
    let read = |properties: &str| {
        let bundle =
            Bundle { folder: folder.path().display().to_string(), ..bundle(&using(properties, "key: { file: key }")) };
        compile(&bundle, &registry(), Secrets::Read)
    };
    assert_eq!(text_of(&valid(read("Text: '#{key}'")), "a"), "hunter2");
    let refused = read("Port: '#{key}', Pool: '#{key}'");
    let said = format!("{:?} {:?}", refused.diagnostics, processor(refused.flow.as_ref().unwrap(), "a").problems);
    assert!(!refused.is_valid() && !said.contains("hunter2"), "{said}");
}

#[test]
fn parameters_cannot_double_without_end() {
    let doubling: Vec<_> = (1..60).map(|n| format!("p{n}: '#{{p{0}}}#{{p{0}}}'", n - 1)).collect();
    let errors = listed(&check(&using("", &format!("p0: x, {}", doubling.join(", ")))), Severity::Error);
    assert!(errors[0].contains("larger than 16 MB"), "{errors:?}");
}
