//! Sends a request, and follows its redirects.

use flumen_model::Content;
use flumen_processor::{Context, Error};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use hyper::{Method, StatusCode};
use reqwest::{Client, Response};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::{Host, Url};

use super::request::{Request, has_body};
use super::upload::Upload;
use super::{Compression, InvokeHttp};
use crate::body::with_causes;

const MAX_REDIRECTS: usize = 20;

/// Made on first use, by whether the host is loopback and whether it speaks TLS.
#[derive(Default)]
pub struct Clients([[OnceCell<Client>; 2]; 2]);

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Where the answer says to go, and with which method, if going there loses nothing.
fn redirection(response: &Response, method: &Method) -> Option<(Url, Method)> {
    let method = match response.status() {
        StatusCode::SEE_OTHER if method != Method::HEAD => Method::GET,
        StatusCode::SEE_OTHER | StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => method.clone(),
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND if matches!(*method, Method::GET | Method::HEAD) => {
            method.clone()
        }
        _ => return None,
    };
    let url = response.url().join(str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?).ok()?;
    (url.scheme() == "https" || url.scheme() == response.url().scheme()).then_some((url, method))
}

impl InvokeHttp {
    async fn client(&self, url: &Url, cx: &Context) -> Result<&Client, Error> {
        let (is_loopback, is_tls) = (is_loopback(url), url.scheme() == "https");
        let make = || async {
            #[allow(deprecated, reason = "ring is the one provider that Flumen links")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let mut builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(self.settings.connect_timeout)
                .pool_idle_timeout(self.settings.idle_timeout)
                .pool_max_idle_per_host(self.settings.idle_connections.unwrap_or(usize::MAX))
                .http1_title_case_headers();
            if self.settings.http1_only {
                builder = builder.http1_only();
            }
            if is_loopback {
                builder = builder.no_proxy();
            }
            if !is_tls {
                // Plain HTTP then works on a machine that has no root certificates.
                builder = builder.tls_certs_only([]);
            }
            cx.blocking(move |_| builder.build()).await.map_err(|error| Error::unavailable(with_causes(&error)))
        };
        self.clients.0[usize::from(is_loopback)][usize::from(is_tls)].get_or_try_init(make).await
    }

    pub(super) async fn send(&self, request: &Request, cx: &Context) -> Result<Response, Error> {
        let (mut url, mut method) = (request.url.clone(), request.method.clone());
        for _ in 0..=MAX_REDIRECTS {
            let body = request.body.as_ref().filter(|_| has_body(&method));
            let mut headers = request.headers.clone();
            if url.origin() == request.url.origin() {
                headers.extend(request.own_headers.clone());
            }
            if body.is_none() && request.body.is_some() {
                headers.remove(CONTENT_TYPE);
                headers.remove(CONTENT_ENCODING);
            }
            let builder = self.client(&url, cx).await?.request(method.clone(), url).headers(headers);
            let builder = if body.is_none() && has_body(&method) { builder.header(CONTENT_LENGTH, 0) } else { builder };
            let response = self.send_once(builder, body, cx).await?;
            match redirection(&response, &method).filter(|_| self.settings.follows_redirects) {
                Some(next) => (url, method) = next,
                None => return Ok(response),
            }
        }
        Err(Error::failed(format!("the server redirected the request more than {MAX_REDIRECTS} times")))
    }

    async fn send_once(
        &self,
        mut builder: reqwest::RequestBuilder,
        body: Option<&Content>,
        cx: &Context,
    ) -> Result<Response, Error> {
        let settings = &self.settings;
        let is_gzip = settings.compression == Compression::Gzip;
        let mut upload = None;
        if let Some(content) = body {
            let has_length = !is_gzip && !settings.is_chunked;
            if has_length {
                builder = builder.header(CONTENT_LENGTH, content.len());
            }
            builder = builder.body(match Upload::small(content, cx).filter(|_| has_length) {
                Some(bytes) => bytes.into(),
                None => upload.insert(Upload::default()).start(content.clone(), is_gzip, cx),
            });
        }
        let mut sending = std::pin::pin!(builder.send());
        let mut early = None;
        if let Some(upload) = &upload {
            tokio::select! {
                result = &mut sending => early = Some(result),
                result = upload.sent(settings.write_timeout) => result?,
            }
        }
        let result = match early {
            Some(result) => result,
            None => timeout(settings.read_timeout, sending).await.map_err(|_| {
                Error::failed(format!("no answer within the `Socket Read Timeout` of {:?}", settings.read_timeout))
            })?,
        };
        result.map_err(|error| {
            upload.and_then(Upload::fault).unwrap_or_else(|| Error::failed(with_causes(&error.without_url())))
        })
    }
}
