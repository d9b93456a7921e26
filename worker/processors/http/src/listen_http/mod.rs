//! ListenHTTP: makes a FlowFile of each request, and answers once it is durable.

mod lobby;
mod server;

use std::sync::Arc;
use std::time::Duration;

use flumen_expression::JavaRegex;
use flumen_processor::{
    Context, DataSize, Descriptor, Emission, Error, Feed, Input, Pace, Processor, Setup, Source, Then, async_trait,
    properties, relationships,
};
use hyper::StatusCode;
use tokio::sync::Semaphore;

use server::Server;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ListenHTTP",
    summary: "Makes a FlowFile of the body of each POST request, and answers once the FlowFile is durable.",
    details: "\
It listens on every worker, on loopback unless the worker is given another address. Workers on one machine share \
the port. A client that gets no answer, or 503, should send again, which may repeat the FlowFile.

| Answer | When |
|---|---|
| `Return Code` | The FlowFile is durable |
| 200 | `GET /BASE/healthcheck`, or `HEAD /BASE` |
| 400 | The body is cut short, or is not the gzip that `Content-Encoding` says |
| 404, 405 | Another path; a method other than POST |
| 408 | The body paused for 30 seconds, or after its first 30 seconds averages under 1 KB a second |
| 413 | The body is over `Maximum Request Size` |
| 431 | The headers are over `Request Header Maximum Size`, or there are more than 100 |
| 503 | Backpressure; 32 MB of requests are waiting; the processor is stopping; the FlowFile could not be stored |

A body with `Content-Encoding: gzip` is decompressed. One over 256 KB is streamed to the Store. A worker keeps 4,096 \
connections open and reads 128 long bodies at once; others wait their turn. A connection that sends no complete \
request head for 30 seconds is closed.

Differences from NiFi:

- Attributes made from headers have lower-case names, and a repeated header's values are joined with `, `.
- A multipart body, or one in NiFi's FlowFile package format, becomes one FlowFile as it is.
- It speaks HTTP/1.1 without TLS or authentication, so it writes no `restlistener.remote.*.dn` attributes.
- `Maximum Request Size` is Flumen's own.",
    input: Input::Forbidden,
    properties: <Settings as flumen_processor::Properties>::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("restlistener.remote.source.host", "The client's IP address."),
        ("restlistener.request.uri", "The request's path, without its query."),
        ("mime.type", "The `Content-Type` header, if there is one."),
        ("filename", "The `filename` header, if there is one."),
        ("traceparent", "The `traceparent` header, if there is a valid one."),
    ],
    build,
};

relationships! {
    SUCCESS = "success": "One FlowFile for each accepted request.";
}

properties! {
    struct Settings {
        /// The path that takes requests. Paths below it do too.
        "Base Path" base_path: String = "contentListener",
        /// The TCP port.
        "Listening Port" port: u16,
        /// A second port, which answers only health checks. The first then answers none.
        "Listening Port for Health Check Requests" health_port: Option<u16>,
        /// Headers whose whole name, in lower case or as in `X-Request-Id`, matches this become attributes.
        "HTTP Headers for Attributes" header_pattern: Option<JavaRegex>,
        /// The most that a request's line and headers may take, from 8 KB to 1 MB.
        "Request Header Maximum Size" max_head: DataSize = "8 KB",
        /// The largest body, both as sent and decompressed.
        "Maximum Request Size" max_body: DataSize = "10 GB",
        /// The status that answers an accepted request.
        "Return Code" return_code: u16 = "200",
    }
}

/// Emissions that may be on their way to the disk at once. Requests that arrive meanwhile share the next.
const UNSETTLED_EMISSIONS: usize = 4;
/// How long a stop waits for clients to take their answers.
const FAREWELL: Duration = Duration::from_secs(2);

fn build(setup: &mut Setup) -> Option<Processor> {
    let mut settings: Settings = setup.properties()?;
    settings.base_path = format!("/{}", settings.base_path.trim_matches('/')).trim_end_matches('/').to_owned();
    if settings.port == 0 {
        setup.invalid::<()>("Listening Port", "must be from 1 to 65535");
    }
    if settings.health_port.is_some_and(|port| port == 0 || port == settings.port) {
        setup.invalid::<()>("Listening Port for Health Check Requests", "must be another port, from 1 to 65535");
    }
    if !(8 << 10..=1 << 20).contains(&settings.max_head.0) {
        setup.invalid::<()>("Request Header Maximum Size", "must be from 8 KB to 1 MB");
    }
    let accepted = StatusCode::from_u16(settings.return_code).ok().filter(|code| (200..600).contains(&code.as_u16()));
    let accepted = accepted.or_else(|| setup.invalid("Return Code", "must be from 200 to 599"))?;
    Some(Processor::source(ListenHttp { settings: Arc::new(settings), accepted }))
}

struct ListenHttp {
    settings: Arc<Settings>,
    accepted: StatusCode,
}

#[async_trait]
impl Source for ListenHttp {
    fn pace(&self) -> Pace {
        Pace::Listening
    }

    async fn open(&self, cx: &Context) -> Result<Box<dyn Feed>, Error> {
        let server = Server::start(self.settings.clone(), self.accepted, cx)?;
        Ok(Box::new(Requests { server, unsettled: Arc::new(Semaphore::new(UNSETTLED_EMISSIONS)) }))
    }
}

struct Requests {
    server: Arc<Server>,
    unsettled: Arc<Semaphore>,
}

#[async_trait]
impl Feed for Requests {
    async fn poll(&mut self, _room: usize, cx: &Context) -> Result<Emission, Error> {
        let next = async { (self.unsettled.clone().acquire_owned().await, self.server.lobby.take().await) };
        let (permit, (batch, answers)) = cx.stopping.run_until_cancelled(next).await.ok_or(Error::Stopped)?;
        let let_go = async move {
            answers.accept();
            drop(permit);
            Ok(())
        };
        Ok(Emission { outputs: vec![(SUCCESS, batch)], let_go: Some(Box::pin(let_go)), then: Then::More })
    }

    async fn close(&mut self) {
        self.server.stop();
        let _ = tokio::time::timeout(FAREWELL, self.server.stopped()).await;
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        self.server.stop();
    }
}
