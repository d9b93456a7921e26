//! Accepts connections, and answers each request.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flumen_processor::{Context, Error};
use flumen_telemetry::trace::{Parent, TRACEPARENT};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Settings;
use super::lobby::Lobby;
use crate::body::{Fault, Intake, is_gzip};
use crate::headers::joined;

const MAX_CONNECTIONS: usize = 4096;
const MAX_BUFFERED_BODIES: usize = 128;
const PATIENCE: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: u64 = 1024;
const READ_BUFFER_BYTES: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(100);

static FILENAME: HeaderName = HeaderName::from_static("filename");
static TRACE: HeaderName = HeaderName::from_static(TRACEPARENT);

type Answer = Response<Full<Bytes>>;

pub struct Server {
    pub lobby: Lobby,
    settings: Arc<Settings>,
    accepted: StatusCode,
    cx: Context,
    buffers: Semaphore,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    #[cfg(unix)]
    {
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(true)?;
    }
    socket.bind(address)?;
    socket.listen(MAX_CONNECTIONS as u32)
}

fn answer(status: StatusCode, text: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(text.into()));
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    match status {
        StatusCode::SERVICE_UNAVAILABLE => answer.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1)),
        StatusCode::METHOD_NOT_ALLOWED => answer.headers_mut().insert(ALLOW, HeaderValue::from_static("POST, HEAD")),
        _ => None,
    };
    answer
}

fn unavailable() -> Answer {
    answer(StatusCode::SERVICE_UNAVAILABLE, "The flow cannot take this request now. Send it again.\n")
}

/// `x-request-id` as `X-Request-Id`.
fn capitalized(name: &str) -> String {
    let before = std::iter::once('-').chain(name.chars());
    name.chars().zip(before).map(|(c, before)| if before == '-' { c.to_ascii_uppercase() } else { c }).collect()
}

impl Server {
    pub fn start(settings: Arc<Settings>, accepted: StatusCode, cx: &Context) -> Result<Arc<Self>, Error> {
        let mut listeners = Vec::new();
        for port in std::iter::once(settings.port).chain(settings.health_port) {
            let address = SocketAddr::new(cx.listen_address, port);
            let listener = bind(address).map_err(|error| format!("cannot listen on {address}: {error}"));
            listeners.push((listener.map_err(Error::Unavailable)?, port));
        }
        let server = Arc::new(Self {
            lobby: Lobby::default(),
            settings,
            accepted,
            cx: cx.clone(),
            buffers: Semaphore::new(MAX_BUFFERED_BODIES),
            stopping: cx.stopping.child_token(),
            tasks: TaskTracker::new(),
        });
        for (listener, port) in listeners {
            server
                .tasks
                .spawn(server.stopping.clone().run_until_cancelled_owned(server.clone().accept(listener, port)));
        }
        server.tasks.spawn(server.clone().watch_lobby());
        server.tasks.close();
        Ok(server)
    }

    pub fn stop(&self) {
        self.stopping.cancel();
    }

    pub async fn stopped(&self) {
        self.tasks.wait().await;
    }

    /// No poll comes under backpressure or after a stop, so requests that entered just before are refused here.
    async fn watch_lobby(self: Arc<Self>) {
        while self.stopping.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_some() {
            if (self.cx.is_full)(None) {
                self.lobby.refuse_waiting();
            }
        }
        self.lobby.close();
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, port: u16) {
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = connections.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, client)) => {
                    let server = self.clone();
                    self.tasks.spawn(async move {
                        server.serve(stream, &client.ip().to_canonical().to_string(), port).await;
                        drop(permit);
                    });
                }
                Err(error) => {
                    tracing::warn!(component = self.cx.component, "cannot accept a connection: {error}");
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    async fn serve(&self, stream: TcpStream, client: &str, port: u16) {
        let _ = stream.set_nodelay(true);
        let service =
            service_fn(|request| async move { Ok::<_, Infallible>(self.answer(request, client, port).await) });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .half_close(true)
                .max_buf_size(READ_BUFFER_BYTES.max(self.settings.max_head.0 as usize))
                .serve_connection(TokioIo::new(stream), service)
        );
        // A token of its own spares the connections a shared lock.
        if self.stopping.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = tokio::time::timeout(PATIENCE, connection).await;
        }
    }

    async fn answer(&self, request: Request<Incoming>, client: &str, port: u16) -> Answer {
        let Settings { base_path, health_port, max_head, .. } = &*self.settings;
        let (uri, headers) = (request.uri(), request.headers());
        let fields: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        if (fields + uri.path().len() + uri.query().map_or(0, str::len)) as u64 > max_head.0 {
            return answer(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, format!("The headers are over {max_head}.\n"));
        }
        let below = uri.path().strip_prefix(base_path).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        match (below, request.method()) {
            (Some("/healthcheck"), &Method::GET) if health_port.is_none_or(|health_port| port == health_port) => {
                answer(StatusCode::OK, "OK")
            }
            _ if below.is_none() || port != self.settings.port => answer(StatusCode::NOT_FOUND, "No such path.\n"),
            (_, &Method::POST) => self.take(request, client).await,
            (_, &Method::HEAD) => answer(StatusCode::OK, ""),
            _ => answer(StatusCode::METHOD_NOT_ALLOWED, "Use POST.\n"),
        }
    }

    async fn take(&self, request: Request<Incoming>, client: &str) -> Answer {
        if (self.cx.is_full)(None) {
            return unavailable();
        }
        let (head, body) = request.into_parts();
        let intake = Intake {
            is_gzip: is_gzip(&head.headers),
            max_bytes: self.settings.max_body.0,
            patience: PATIENCE,
            min_bytes_per_second: Some(MIN_BYTES_PER_SECOND),
            buffers: Some(&self.buffers),
        };
        let body = match intake.receive(body, &self.cx).await {
            Ok(body) => body,
            Err(fault) => return self.refuse(fault),
        };
        let answered = {
            let chosen = self.chosen_headers(&head.headers);
            let header = |name| str::from_utf8(head.headers.get(name)?.as_bytes()).ok().filter(|text| !text.is_empty());
            let own = [
                ("restlistener.remote.source.host", Some(client)),
                ("restlistener.request.uri", Some(head.uri.path())),
                ("mime.type", header(&CONTENT_TYPE)),
                ("filename", header(&FILENAME)),
                (TRACEPARENT, header(&TRACE).filter(|text| Parent::parse(text).is_some())),
            ];
            let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
            self.lobby.enter(&body, chosen.iter().map(|(name, value)| (*name, value.as_str())).chain(own))
        };
        // They share the connection's read buffer, which can be reused once they are gone.
        drop((head, body));
        match answered {
            Some(answered) => match answered.await {
                Ok(()) => {
                    let mut answer = Answer::default();
                    *answer.status_mut() = self.accepted;
                    answer
                }
                Err(_) => unavailable(),
            },
            None => unavailable(),
        }
    }

    fn chosen_headers<'a>(&self, headers: &'a HeaderMap) -> Vec<(&'a str, String)> {
        let Some(pattern) = &self.settings.header_pattern else { return Vec::new() };
        let matches = |name: &str| pattern.matches(name).unwrap_or(false);
        let chosen = headers.keys().filter(|name| matches(name.as_str()) || matches(&capitalized(name.as_str())));
        chosen.map(|name| (name.as_str(), joined(headers, name))).collect()
    }

    fn refuse(&self, fault: Fault) -> Answer {
        match fault {
            Fault::TooLarge => {
                answer(StatusCode::PAYLOAD_TOO_LARGE, format!("The body is over {}.\n", self.settings.max_body))
            }
            Fault::TooSlow => answer(StatusCode::REQUEST_TIMEOUT, "The body came too slowly.\n"),
            Fault::Broken(reason) => answer(StatusCode::BAD_REQUEST, format!("The body cannot be read: {reason}\n")),
            Fault::Store(error) => {
                tracing::warn!(component = self.cx.component, "cannot store a request's body: {error}");
                unavailable()
            }
        }
    }
}
