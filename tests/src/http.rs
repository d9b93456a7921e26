//! An HTTP server that records what flows send to it, and a client for flows that listen.

use std::{
    net::Ipv4Addr,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
    serve::ListenerExt,
};
use parking_lot::Mutex;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{
    RUNTIME,
    wait::{PATIENCE, wait_for},
};

/// Serves `router` on a free loopback port until it is dropped.
pub struct Server {
    pub url: String,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start(router: Router) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("bind a server");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let task = RUNTIME.spawn(async { axum::serve(listener, router).await.expect("serve HTTP") });
        Self { url, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Without the leading slash, and not decoded.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub arrived: Instant,
}

impl Request {
    pub fn segment(&self, index: usize) -> &str {
        self.path.split('/').nth(index).unwrap_or_else(|| panic!("the path {} is too short", self.path))
    }

    pub fn number(&self, index: usize) -> u64 {
        self.segment(index).parse().unwrap_or_else(|_| panic!("the path {} lacks a number", self.path))
    }
}

#[derive(Default)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: &'static str,
    pub delay: Duration,
}

#[derive(Default)]
struct Record {
    requests: Vec<Request>,
    in_flight: usize,
    most_in_flight: usize,
}

/// Sees every call that a flow makes, repeats too, in order.
pub struct Recorder {
    server: Server,
    record: Arc<Mutex<Record>>,
}

impl Recorder {
    /// Answers 200 at once.
    pub fn start() -> Self {
        Self::slow(Duration::ZERO)
    }

    pub fn slow(delay: Duration) -> Self {
        Self::answering(move |_| Answer { delay, ..Answer::default() })
    }

    pub fn answering(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let record = Arc::<Mutex<Record>>::default();
        let (shared, answer) = (record.clone(), Arc::new(answer));
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let request = Request { path: uri.path()[1..].to_owned(), headers, body, arrived: Instant::now() };
            let answer = answer(&request);
            {
                let mut record = shared.lock();
                record.requests.push(request);
                record.in_flight += 1;
                record.most_in_flight = record.most_in_flight.max(record.in_flight);
            }
            if !answer.delay.is_zero() {
                tokio::time::sleep(answer.delay).await;
            }
            shared.lock().in_flight -= 1;
            (answer.status, answer.headers, answer.body)
        };
        Self { server: Server::start(Router::new().fallback(handler)), record }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn count(&self) -> usize {
        self.record.lock().requests.len()
    }

    pub fn most_in_flight(&self) -> usize {
        self.record.lock().most_in_flight
    }

    /// The requests so far, without the first `skip`.
    pub fn requests_after(&self, skip: usize) -> Vec<Request> {
        self.record.lock().requests[skip..].to_vec()
    }

    /// All requests, once there are at least `count`.
    #[track_caller]
    pub fn await_requests(&self, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} requests"), || match self.count() {
            seen if seen < count => Err(seen.to_string()),
            _ => Ok(self.requests_after(0)),
        })
    }
}

pub fn client() -> &'static reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().expect("an HTTP client"));
    &CLIENT
}

/// Gets a path from a loopback port with a bearer token, and gives the answer's status and text.
pub fn get(port: u16, path: &str, token: &str) -> Result<(u16, String), String> {
    let exchange = async {
        let answer = client().get(format!("http://127.0.0.1:{port}/{path}")).bearer_auth(token).send().await?;
        Ok((answer.status().as_u16(), answer.text().await?))
    };
    RUNTIME.block_on(exchange).map_err(|error: reqwest::Error| format!("{error:?}"))
}

/// Posts `body` to a loopback port, and gives the answer's status.
pub fn post(port: u16, path: &str, body: impl Into<Vec<u8>>) -> Result<u16, String> {
    RUNTIME.block_on(async {
        let request = client().post(format!("http://127.0.0.1:{port}/{path}")).body(body.into());
        request.send().await.map(|answer| answer.status().as_u16()).map_err(|error| format!("{error:?}"))
    })
}
