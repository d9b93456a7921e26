use std::io::{Read, Write};
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::routing::any;
use flumen_model::Content;
use flumen_processor::Way;
use flumen_processor::runner::{Outcome, Trial};
use tokio::net::TcpListener;

use crate::{gzip, large, trial};

const POST: (&str, &str) = ("HTTP Method", "POST");

async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router.layer(DefaultBodyLimit::disable())).await });
    url
}

/// Answers with the request's body, and with its method, target and headers as `got-…` headers.
async fn echo(method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> (HeaderMap, Bytes) {
    let mut got = HeaderMap::from_iter(
        headers.iter().map(|(name, value)| (format!("got-{name}").parse().unwrap(), value.clone())),
    );
    got.insert("got-line", format!("{method} {uri}").parse().unwrap());
    (got, body)
}

fn calling(url: &str, properties: &[(&str, &str)]) -> Trial {
    trial("InvokeHTTP", properties).property("HTTP URL", url)
}

async fn call(trial: Trial, content: impl Into<Content>, attributes: &[(&str, &str)]) -> Outcome {
    trial.start().unwrap().enqueue(content, attributes).run().await.unwrap()
}

async fn answering(status: u16, headers: &[(&str, &str)], body: Vec<u8>) -> String {
    let headers =
        HeaderMap::from_iter(headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
    serve(Router::new().fallback(async move |_: Bytes| (StatusCode::from_u16(status).unwrap(), headers, body))).await
}

fn failure(outcome: &Outcome) -> &str {
    outcome.only("Failure").attribute("error.message").unwrap()
}

#[tokio::test]
async fn statuses_are_routed() {
    for (status, relationship) in
        [(204, "Original"), (304, "No Retry"), (404, "No Retry"), (429, "Retry"), (500, "Retry")]
    {
        let outcome = call(calling(&answering(status, &[], b"why".to_vec()).await, &[]), "request", &[]).await;
        let request = outcome.only(relationship);
        assert_eq!(
            (request.attribute("invokehttp.status.code"), &*request.text()),
            (Some(&*status.to_string()), "request")
        );
        assert_eq!(outcome.get("Response").len(), usize::from(status == 204));
        assert_eq!(request.attribute("invokehttp.response.body") == Some("why"), status >= 400);
        assert_eq!(matches!(request.way, Way::Penalized(_)), relationship == "Retry");
    }
}

#[tokio::test]
async fn retry_after_sets_the_delay() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(7200));
    for (value, seconds) in [("7", 7..=7), (&date, 3600..=7200), ("99999999999", 86_400..=86_400)] {
        let outcome = call(calling(&answering(503, &[("retry-after", value)], Vec::new()).await, &[]), "", &[]).await;
        assert!(matches!(outcome.only("Retry").way, Way::Delayed(_, delay) if seconds.contains(&delay.as_secs())));
    }
}

#[tokio::test]
async fn the_url_and_headers_are_sent_as_they_are() {
    let url = serve(Router::new().fallback(echo)).await;
    let pattern = ("Request Header Attributes Pattern", ".*");
    let trial = calling(&format!("{url}/a%2Fb?q=%20"), &[POST, pattern]).dynamic("X-Note", "${note}");
    let attributes = [("note", "café ${x}"), ("Content-Length", "1"), ("mime.type", "text/csv")];
    let outcome = call(trial.clone(), "body", &attributes).await;
    let response = outcome.only("Response");
    let got = ["line", "x-note", "note", "content-length", "content-type"]
        .map(|name| response.attribute(&format!("got-{name}")));
    assert_eq!(got, ["POST /a%2Fb?q=%20", "café ${x}", "café ${x}", "4", "text/csv"].map(Some));
    assert_eq!(response.text(), "body");
    assert!(failure(&call(trial, "", &[("note", "two\r\nlines: 1")]).await).contains("line break"));
}

#[tokio::test]
async fn large_bodies_are_streamed_both_ways() {
    let url = serve(Router::new().fallback(echo)).await;
    let mut runner = calling(&url, &[POST]).start().unwrap();
    let stored = runner.context().write(|writer| writer.write_all(&large())).unwrap();
    let outcome = runner.enqueue(stored, &[]).run().await.unwrap();
    assert_eq!(outcome.only("Response").attribute("got-content-length"), Some("1600000"));
    assert!(outcome.only("Response").content == large());

    let outcome = call(calling(&url, &[POST, ("Request Content-Encoding", "GZIP")]), large(), &[]).await;
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&outcome.only("Response").content[..]).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == large());
    assert_eq!(outcome.only("Response").attribute("got-transfer-encoding"), Some("chunked"));
}

#[tokio::test]
async fn content_that_cannot_be_read_is_not_sent_in_part() {
    let url = serve(Router::new().fallback(echo)).await;
    let trial = calling(&url, &[POST, ("Request Chunked Transfer-Encoding Enabled", "true")]);
    let lost = Content::blob(flumen_model::Id::random(), 1 << 20);
    let outputs = trial.start().unwrap().enqueue(lost, &[]).run_batches().await.unwrap();
    assert!(matches!(&outputs[..], [only] if matches!(only.way, Way::Yielded(_))), "{outputs:?}");
}

#[tokio::test]
async fn gzip_answers_are_decompressed_within_the_limit() {
    let get = async |body: Vec<u8>, limit| {
        let url = answering(200, &[("content-encoding", "gzip")], body).await;
        call(calling(&url, &[("Maximum Response Size", limit)]), "", &[]).await
    };
    assert_eq!(get(Vec::new(), "1 MB").await.texts("Response"), [""]);
    assert!(get(gzip(&large()), "2 MB").await.only("Response").content == large());
    assert!(failure(&get(gzip(&[0; 100_000]), "10 KB").await).contains("Maximum Response Size"));
    assert!(failure(&get(gzip(&large())[..5000].to_vec(), "2 MB").await).contains("gzip"));
}

#[tokio::test]
async fn a_body_for_an_attribute_is_whole_unless_cut() {
    let url = answering(200, &[("content-type", "text/plain; charset=ISO-8859-1")], vec![0xe9; 1000]).await;
    let trial = calling(&url, &[("Response Body Attribute Name", "answer")]);
    let outcome = call(trial.clone(), "", &[]).await;
    assert_eq!(outcome.only("Original").attribute("answer"), Some(&*"é".repeat(1000)));
    assert!(outcome.get("Response").is_empty());
    let outcome = call(trial.property("Response Body Attribute Size", "2"), "", &[]).await;
    assert_eq!(outcome.only("Original").attribute("answer"), Some("éé"));
}

#[tokio::test]
async fn redirects_lose_no_body_and_leak_no_header() {
    let other = serve(Router::new().fallback(echo)).await;
    let redirect = |to: String| {
        any(async move |Path(status): Path<u16>, _: Bytes| (StatusCode::from_u16(status).unwrap(), [("location", to)]))
    };
    let router = Router::new().route("/near/{status}", redirect("/end".into())).route("/far/{status}", redirect(other));
    let url = serve(router.route("/loop/{status}", redirect("307".into())).fallback(echo)).await;
    let post =
        async |path| call(calling(&format!("{url}/{path}"), &[POST]).dynamic("X-Key", "secret"), "body", &[]).await;
    for (path, body, key) in
        [("near/307", "body", Some("secret")), ("far/308", "body", None), ("near/303", "", Some("secret"))]
    {
        let outcome = post(path).await;
        assert_eq!((&*outcome.only("Response").text(), outcome.only("Response").attribute("got-x-key")), (body, key));
    }
    assert_eq!(post("near/302").await.texts("No Retry"), ["body"]);
    assert!(failure(&post("loop/307").await).contains("more than 20"));
}

#[tokio::test]
async fn a_silent_server_is_a_failure() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let timeouts = [POST, ("Socket Read Timeout", "100 millis"), ("Socket Write Timeout", "100 millis")];
    let trial = calling(&format!("http://{}", silent.local_addr().unwrap()), &timeouts);
    assert!(failure(&call(trial.clone(), "small", &[]).await).contains("Socket Read Timeout"));
    assert!(failure(&call(trial, vec![0; 32 << 20], &[]).await).contains("Socket Write Timeout"));
}

#[tokio::test]
async fn attributes_show_no_secret() {
    let url = serve(Router::new().fallback(async || "")).await;
    let mut trial = calling(&format!("{url}/?key=#{{key}}"), &[]);
    trial.parameters.insert("key", "hunter2", true);
    for trial in [trial, calling(&url.replace("//", "//me:hunter2@"), &[])] {
        let outcome = call(trial, "", &[]).await;
        assert!(!format!("{:?}", [outcome.only("Original"), outcome.only("Response")]).contains("hunter2"));
    }
}

#[test]
fn mistakes_are_named_before_it_runs() {
    let problems = calling("127.0.0.1/x", &[]).dynamic("Content-Length", "1").start().err().unwrap().to_string();
    assert!(problems.contains("must start with http://") && problems.contains("Content-Length"), "{problems}");
}
