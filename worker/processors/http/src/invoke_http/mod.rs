//! InvokeHTTP: sends a request for each FlowFile, and routes it by the answer.

mod request;
mod response;
mod transport;
mod upload;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use flumen_expression::{JavaRegex, Template};
use flumen_model::Batch;
use flumen_processor::{
    Call, Context, DataSize, Descriptor, Error, Input, Presence, Processor, Setup, Verdicts, Way, async_trait, choices,
    properties, relationships,
};
use hyper::header::HeaderName;

use transport::Clients;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "InvokeHTTP",
    summary: "Sends an HTTP request for each FlowFile, and routes it by the status of the answer.",
    details: "\
POST, PUT and PATCH send the content as the body. Bodies are streamed both ways, and an answer in gzip is \
decompressed unless the flow sets `Accept-Encoding` itself. The processor's `concurrency`, 4 by default, is the number \
of requests in flight on each worker. After a crash a request may be sent again, with the same `invokehttp.tx.id`.

The URL is sent as it is written, `%2F` included, so encode attributes in it with `urlEncode()`. A header value that \
holds a line break or another control character fails the FlowFile. `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` in the \
worker's environment apply, except to loopback addresses. Certificates are checked against the system's roots.

Differences from NiFi:

- 429 goes to `Retry`. `Retry-After`, up to a day, takes the place of the penalty.
- 301 and 302 are followed only for GET and HEAD, since following them would drop the body and report success. No \
redirect leads from HTTPS to HTTP, and at most 20 are followed. A redirect to another origin is sent without the \
flow's own headers.
- A body for an attribute is not cut short unless `Response Body Attribute Size` is set.
- Attributes made from headers have lower-case names. No header replaces `filename`, `path` or `uuid`.
- Attributes never set the headers that frame a request, such as `Host` and `Content-Length`.
- Without an incoming connection, each firing starts with an empty FlowFile, which is routed like any other. Every \
relationship but `Response` is then optional.
- Idle connections are not limited to five. `Maximum Response Size` is Flumen's own.
- There is no built-in authentication, multipart, cookie jar, response cache or client certificate. A token can go in \
a dynamic `Authorization` property.",
    input: Input::Allowed,
    properties: <Settings as flumen_processor::Properties>::specs,
    dynamic: Some("A request header, whose value may hold expressions."),
    relationships: RELATIONSHIPS,
    writes: &[
        ("invokehttp.status.code", "The answer's status."),
        ("invokehttp.status.message", "The text beside the status."),
        ("invokehttp.request.url", "The URL, without a password or the value of a sensitive parameter."),
        ("invokehttp.response.url", "The same after redirects."),
        ("invokehttp.request.duration", "Milliseconds until the answer's headers came."),
        ("invokehttp.tx.id", "An id that a request and its response share."),
        ("invokehttp.response.body", "The first 256 bytes of an answer other than 2xx."),
        ("mime.type", "On a response, its `Content-Type`. Each of its headers is an attribute too."),
    ],
    build,
};

relationships! {
    ORIGINAL = "Original": "Requests that were answered with 2xx.";
    RESPONSE = "Response": "The answers to those, each with its request's attributes.";
    RETRY = "Retry": "Requests that were answered with 5xx or 429, after a delay.";
    NO_RETRY = "No Retry": "Requests that were answered with any other status.";
    FAILURE = "Failure": "Requests that could not be made or got no whole answer, after the penalty.";
}

choices! {
    enum Compression {
        /// The content is sent as it is.
        Disabled = "DISABLED",
        /// The content is compressed, and sent in chunks.
        Gzip = "GZIP",
    }
}

choices! {
    enum Naming {
        /// The response keeps its request's `filename`, which is a uuid if the flow gave it no other.
        Random = "RANDOM",
        /// The response to a GET is named after the last segment of the URL's path.
        UrlPath = "URL_PATH",
    }
}

properties! {
    struct Settings {
        /// GET, POST or any other method.
        "HTTP Method" method: Template = "GET",
        /// An `http` or `https` URL, already encoded.
        "HTTP URL" url: Template,
        /// Whether to keep to HTTP/1.1 when a TLS server offers HTTP/2.
        "HTTP/2 Disabled" http1_only: bool = "False",
        /// The longest wait for a connection.
        "Connection Timeout" connect_timeout: Duration = "5 secs",
        /// The longest wait for the answer to begin, and for each further part of it. Zero sets no limit.
        "Socket Read Timeout" read_timeout: Duration = "15 secs",
        /// The longest wait for the server to take more of a streamed body. Zero sets no limit.
        "Socket Write Timeout" write_timeout: Duration = "15 secs",
        /// How long an unused connection stays open.
        "Socket Idle Timeout" idle_timeout: Duration = "5 mins",
        /// The most unused connections to keep for each host. By default, all of them.
        "Socket Idle Connections" idle_connections: Option<usize>,
        /// Whether FlowFiles for `No Retry` are penalized.
        "Request Failure Penalization Enabled" penalizes_refusals: bool = "false",
        /// Whether POST, PUT and PATCH send the content.
        "Request Body Enabled" sends_body: bool = "true",
        /// Whether to send the body in chunks, without a `Content-Length`.
        "Request Chunked Transfer-Encoding Enabled" is_chunked: bool = "false",
        /// How the body is compressed.
        "Request Content-Encoding" compression: Compression = "DISABLED",
        /// The body's type; `application/octet-stream` if this comes out empty.
        "Request Content-Type" content_type: Template = "${mime.type}",
        /// Whether to send a `Date` header.
        "Request Date Header Enabled" sends_date: bool = "True",
        /// Attributes whose whole name matches this are sent as headers.
        "Request Header Attributes Pattern" header_pattern: Option<JavaRegex>,
        /// The `User-Agent` header.
        "Request User-Agent" user_agent: Option<Template>,
        /// Puts the answer's body into this attribute of the request, and makes no response FlowFile.
        "Response Body Attribute Name" body_attribute: Option<Template>,
        /// Cuts a body for an attribute to this many bytes. If it is not set, a 2xx body over 1 MB is a failure.
        "Response Body Attribute Size" body_attribute_bytes: Option<NonZeroUsize>,
        /// Whether to leave the answer's body unread, so that responses are empty.
        "Response Body Ignored" ignores_body: bool = "false",
        /// The largest answer, both as sent and decompressed.
        "Maximum Response Size" max_response: DataSize = "100 GB",
        /// Whether every answer makes a response FlowFile, whatever its status.
        "Response Generation Required" always_responds: bool = "false",
        /// Where a response's `filename` comes from.
        "Response FlowFile Naming Strategy" naming: Naming = "RANDOM",
        /// Whether the request FlowFile also gets the answer's headers as attributes.
        "Response Header Request Attributes Enabled" copies_headers: bool = "false",
        /// What goes before the names of those attributes.
        "Response Header Request Attributes Prefix" header_prefix: Option<Template>,
        /// Whether to follow redirects.
        "Response Redirects Enabled" follows_redirects: bool = "True",
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    if !setup.environment.has_input {
        for relationship in [ORIGINAL, RETRY, NO_RETRY, FAILURE] {
            setup.set_presence(relationship, Presence::Optional);
        }
    }
    let (settings, headers) = (setup.properties::<Settings>(), request::dynamic_headers(setup));
    let mut settings = settings?;
    if let Some(Err(reason)) = settings.url.as_constant().map(request::parse_url) {
        setup.invalid::<()>("HTTP URL", reason);
    }
    if let Some(Err(reason)) = settings.method.as_constant().map(request::parse_method) {
        setup.invalid::<()>("HTTP Method", reason);
    }
    for timeout in [&mut settings.connect_timeout, &mut settings.read_timeout, &mut settings.write_timeout] {
        if timeout.is_zero() {
            *timeout = Duration::from_secs(365 * 86_400);
        }
    }
    Some(Processor::call(InvokeHttp { settings, headers: headers?, clients: Clients::default() }))
}

struct InvokeHttp {
    settings: Settings,
    headers: Vec<(HeaderName, Template)>,
    clients: Clients,
}

#[async_trait]
impl Call for InvokeHttp {
    fn sends(&self) -> bool {
        true
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        for flowfile in input.iter() {
            let exchange = async {
                let request = self.request(flowfile)?;
                let started = Instant::now();
                let response = self.send(&request, cx).await?;
                self.read(&request, response, started.elapsed(), cx).await
            };
            match exchange.await.and_then(|answer| self.route(flowfile, &answer, out, cx)) {
                Err(Error::Failed(reason)) => out.reject(flowfile.row, Way::Penalized(FAILURE), reason),
                result => result?,
            }
        }
        Ok(())
    }

    fn reads_content(&self) -> bool {
        let may_have_body = |method| request::parse_method(method).is_ok_and(|method| request::has_body(&method));
        self.settings.sends_body && self.settings.method.as_constant().is_none_or(may_have_body)
    }
}
