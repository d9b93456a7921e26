//! The example flow for records.

use flumen_tests::{
    on_both_backends,
    rig::{Backend, Rig},
};

use crate::attribute;

on_both_backends!(the_example_groups_customers_and_keeps_a_bad_file);

fn the_example_groups_customers_and_keeps_a_bad_file(backend: Backend) {
    let rig =
        Rig::start(backend, include_str!("../../examples/records.yaml").replace("\nname: records", "\nname: test"));
    rig.put("in/customers.csv", include_str!("../../examples/customers.csv"));
    rig.put("in/bad.csv", "id,country\n1,FI\n2,DE,extra\n");
    rig.await_sent("write", "success", 2);
    let german = r#"{"id":2,"company":"Café Süd","zip":80331,"country":"DE","email":"post@sued.example","balance":-12.5,"domain":"sued.example"}"#;
    assert_eq!(rig.texts("out/DE"), [german]);
    let finnish = [
        r#"{"id":1,"company":"Nord, Ltd","zip":"00100","country":"FI","email":"orders@nord.example","balance":1234567.89,"domain":"nord.example"}"#,
        r#"{"id":3,"company":"Kaiku","zip":"02150","country":"FI","email":null,"balance":0,"domain":null}"#,
    ];
    assert_eq!(rig.texts("out/FI"), [finnish.join("\n")]);
    let failed = &rig.await_listed("unreadable", 1)[0];
    assert!(attribute(failed, "error.message").starts_with("line 3: the row has 3 values"), "{failed}");
}
