//! Service URLs as they may appear in logs and errors.

/// The URL without its credentials and query.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let place = rest.rsplit('@').next().and_then(|place| place.split('?').next()).unwrap_or_default();
    format!("{scheme}://{place}")
}

#[test]
fn credentials_never_show() {
    assert_eq!(without_secrets("amqp://user:p@ss/w?rd@broker:5672/%2f?heartbeat=5"), "amqp://broker:5672/%2f");
    assert_eq!(without_secrets("redis://cache/0?password=secret"), "redis://cache/0");
}
