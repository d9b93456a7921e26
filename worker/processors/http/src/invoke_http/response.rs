//! Reads the answer, and routes the FlowFile by it.

use std::io::Read;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use flumen_model::FlowFile;
use flumen_processor::{Context, Error, Verdicts, Way};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use hyper::{HeaderMap, Method, StatusCode};
use reqwest::Response;
use url::Url;

use super::request::Request;
use super::{InvokeHttp, NO_RETRY, Naming, ORIGINAL, RESPONSE, RETRY};
use crate::body::{Fault, Intake, Received, is_gzip};
use crate::headers::joined;

const BODY_ATTRIBUTE: &str = "invokehttp.response.body";
const EXCERPT_BYTES: usize = 256;
const MAX_ATTRIBUTE_BYTES: usize = 1 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(86_400);

pub struct Answer {
    status: StatusCode,
    message: String,
    headers: HeaderMap,
    request_url: String,
    response_url: String,
    filename: Option<String>,
    duration: Duration,
    body: Received,
    /// The body, or its start, for an attribute.
    text: Option<String>,
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let delay = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    // With no delay at all, a loop would call a struggling server as fast as it can.
    Some(delay.min(MAX_RETRY_AFTER)).filter(|delay| !delay.is_zero())
}

fn charset(headers: &HeaderMap) -> Option<&'static Encoding> {
    let parameters = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').filter_map(|part| part.split_once('='));
    let (_, label) = parameters.into_iter().find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes())
}

/// The first `len` bytes or fewer.
async fn start_of(body: &Received, len: usize, cx: &Context) -> Result<Bytes, Error> {
    let content = match body {
        Received::Small(bytes) => return Ok(bytes.slice(..len.min(bytes.len()))),
        Received::Written(content) => content.view().slice(0..len as u64),
    };
    let read = move |cx: &Context| {
        let mut bytes = Vec::new();
        cx.read(content.view()).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    };
    cx.blocking(read).await
}

impl Answer {
    fn header_attributes(&self) -> impl Iterator<Item = (&str, String)> {
        let names = self.headers.keys().filter(|name| !matches!(name.as_str(), "filename" | "path" | "uuid"));
        names.map(|name| (name.as_str(), joined(&self.headers, name)))
    }
}

impl InvokeHttp {
    fn makes_response(&self, status: StatusCode) -> bool {
        self.settings.always_responds || status.is_success() && self.settings.body_attribute.is_none()
    }

    fn shown(&self, url: &Url) -> String {
        if self.settings.url.is_sensitive() {
            return self.settings.url.source().to_owned();
        }
        let mut url = url.clone();
        let _ = url.set_password(None);
        url.into()
    }

    pub(super) async fn read(
        &self,
        request: &Request,
        mut response: Response,
        duration: Duration,
        cx: &Context,
    ) -> Result<Answer, Error> {
        let settings = &self.settings;
        let status = response.status();
        let phrase = response.extensions().get::<ReasonPhrase>().map(|it| String::from_utf8_lossy(it.as_bytes()));
        let is_named = settings.naming == Naming::UrlPath && request.method == Method::GET;
        let last_segment = request.url.path().rsplit('/').find(|segment| !segment.is_empty());
        let mut answer = Answer {
            status,
            message: phrase.as_deref().or(status.canonical_reason()).unwrap_or_default().to_owned(),
            request_url: self.shown(&request.url),
            response_url: self.shown(response.url()),
            headers: std::mem::take(response.headers_mut()),
            filename: last_segment.filter(|_| is_named).map(str::to_owned),
            duration,
            body: Received::Small(Bytes::new()),
            text: None,
        };
        if settings.ignores_body {
            return Ok(answer);
        }
        let is_gzip = request.accepts_gzip && is_gzip(&answer.headers);
        if is_gzip {
            answer.headers.remove(CONTENT_ENCODING);
            answer.headers.remove(CONTENT_LENGTH);
        }
        let (max_bytes, patience) = (settings.max_response.0, settings.read_timeout);
        let intake = Intake { is_gzip, max_bytes, patience, min_bytes_per_second: None, buffers: None };
        match intake.receive(reqwest::Body::from(response), cx).await {
            Ok(body) => answer.body = body,
            // The status has said all that matters.
            Err(_) if !status.is_success() && !settings.always_responds => return Ok(answer),
            Err(fault) => return Err(self.blame(fault)),
        }
        if settings.body_attribute.is_some() || !status.is_success() {
            answer.text = Some(self.text(&answer, cx).await?);
        }
        Ok(answer)
    }

    fn blame(&self, fault: Fault) -> Error {
        Error::Failed(match fault {
            Fault::TooLarge => {
                format!("the answer is over the `Maximum Response Size` of {}", self.settings.max_response)
            }
            Fault::TooSlow => {
                format!("the answer paused for the `Socket Read Timeout` of {:?}", self.settings.read_timeout)
            }
            Fault::Broken(reason) => format!("the answer cannot be read: {reason}"),
            Fault::Store(error) => return Error::unavailable(format!("cannot store the answer: {error}")),
        })
    }

    async fn text(&self, answer: &Answer, cx: &Context) -> Result<String, Error> {
        let excerpt = (!answer.status.is_success()).then_some(EXCERPT_BYTES);
        let cut = self.settings.body_attribute_bytes.map(usize::from).or(excerpt);
        let bytes = start_of(&answer.body, cut.unwrap_or(MAX_ATTRIBUTE_BYTES + 1), cx).await?;
        if cut.is_none() && bytes.len() > MAX_ATTRIBUTE_BYTES {
            return Err(Error::failed(
                "the answer is over 1 MB, too long for an attribute; set `Response Body Attribute Size` to cut it",
            ));
        }
        Ok(charset(&answer.headers).unwrap_or(UTF_8).decode(&bytes).0.into_owned())
    }

    pub(super) fn route(
        &self,
        flowfile: FlowFile<'_>,
        answer: &Answer,
        out: &mut Verdicts,
        cx: &Context,
    ) -> Result<(), Error> {
        let (settings, row, status) = (&self.settings, flowfile.row, answer.status);
        let body_attribute = settings.body_attribute.as_ref().map(|name| name.evaluate(flowfile)).transpose()?;
        let prefix = settings.header_prefix.as_ref().map(|prefix| prefix.evaluate(flowfile)).transpose()?;
        let (duration, id) = (answer.duration.as_millis().to_string(), cx.visit(flowfile).to_string());
        let facts = [
            ("invokehttp.status.code", status.as_str()),
            ("invokehttp.status.message", &answer.message),
            ("invokehttp.request.url", &answer.request_url),
            ("invokehttp.response.url", &answer.response_url),
            ("invokehttp.request.duration", &duration),
            ("invokehttp.tx.id", &id),
        ];
        if self.makes_response(status) {
            let mut response = out.child(row, RESPONSE, |contents| answer.body.append_to(contents))?;
            for (name, value) in answer.header_attributes() {
                response.set(name, &value);
            }
            let mime_type = answer.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
            let optional = [("mime.type", mime_type), ("filename", answer.filename.as_deref())];
            for (name, value) in optional.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(facts) {
                response.set(name, value);
            }
        }
        for (name, value) in answer.header_attributes().take_while(|_| settings.copies_headers) {
            out.set(row, &format!("{}{name}", prefix.as_deref().unwrap_or_default().trim()), &value);
        }
        facts.into_iter().for_each(|(name, value)| out.set(row, name, value));
        match &answer.text {
            Some(text) => out.set(row, body_attribute.as_deref().unwrap_or(BODY_ATTRIBUTE), text),
            None if flowfile.attribute(BODY_ATTRIBUTE).is_some() => out.remove(BODY_ATTRIBUTE, Some(vec![row as u32])),
            None => {}
        }
        let way = if status.is_success() {
            out.route(row, ORIGINAL);
            return Ok(());
        } else if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            retry_after(&answer.headers).map_or(Way::Penalized(RETRY), |delay| Way::Delayed(RETRY, delay))
        } else if settings.penalizes_refusals {
            Way::Penalized(NO_RETRY)
        } else {
            Way::To(NO_RETRY)
        };
        out.reject(row, way, format!("the server answered {} {}", status.as_str(), answer.message).trim_end());
        Ok(())
    }
}
