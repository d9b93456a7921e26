//! Makes the request for a FlowFile.

use std::time::SystemTime;

use flumen_expression::Template;
use flumen_model::{Content, FlowFile};
use flumen_processor::{Error, Place, Setup};
use flumen_telemetry::trace::{Parent, TRACEPARENT};
use hyper::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, DATE, HeaderName, HeaderValue, RANGE, USER_AGENT,
};
use hyper::{HeaderMap, Method};
use url::Url;

use super::{Compression, InvokeHttp};

/// Headers that say where a body ends.
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];
/// Attributes that are never sent. An earlier response or request leaves some of them on a FlowFile.
const UNSENT: [&str; 10] =
    ["connection", "content-encoding", "expect", "host", "keep-alive", "path", "te", "trailer", "upgrade", "uuid"];

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    /// Those that the flow chose, which may hold secrets. They replace `headers` of the same name.
    pub own_headers: HeaderMap,
    pub body: Option<Content>,
    pub accepts_gzip: bool,
}

pub fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err("must start with http:// or https://".to_owned()),
        Err(error) => Err(format!("is not a URL: {error}")),
    }
}

pub fn parse_method(text: &str) -> Result<Method, String> {
    text.trim().to_ascii_uppercase().parse().map_err(|_| "must be one word, such as GET or POST".to_owned())
}

pub fn has_body(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}

pub fn dynamic_headers(setup: &mut Setup) -> Option<Vec<(HeaderName, Template)>> {
    let mut names = Vec::new();
    for name in setup.dynamic_names() {
        let problem = match HeaderName::try_from(name) {
            Ok(header) if FRAMING.contains(&header.as_str()) => "is set from the content, and cannot be given",
            Ok(header) => {
                names.push(header);
                continue;
            }
            Err(_) if name.starts_with("post:form") => "asks for a multipart body, which InvokeHTTP cannot send",
            Err(_) => "is not a valid name for a header",
        };
        setup.report(Place::Dynamic(name.to_owned()), format!("`{name}` {problem}"));
    }
    Some(names.into_iter().zip(setup.dynamic::<Template>()?).map(|(name, (_, value))| (name, value)).collect())
}

fn header_value(name: &HeaderName, text: &str) -> Result<HeaderValue, Error> {
    HeaderValue::from_bytes(text.trim().as_bytes()).map_err(|_| {
        Error::failed(format!("the value for the header `{name}` holds a line break or another control character"))
    })
}

fn evaluate(template: &Template, flowfile: FlowFile<'_>) -> Result<String, Error> {
    template.as_constant().map_or_else(|| Ok(template.evaluate(flowfile)?), |text| Ok(text.to_owned()))
}

impl InvokeHttp {
    pub(super) fn request(&self, flowfile: FlowFile<'_>) -> Result<Request, Error> {
        let settings = &self.settings;
        let method = parse_method(&evaluate(&settings.method, flowfile)?)
            .map_err(|reason| Error::failed(format!("`HTTP Method` {reason}")))?;
        let url = parse_url(&evaluate(&settings.url, flowfile)?)
            .map_err(|reason| Error::failed(format!("`HTTP URL` {reason}")))?;
        let own_headers = self.own_headers(flowfile)?;
        let mut headers = HeaderMap::new();
        let mut add = |name: HeaderName, text: &str| header_value(&name, text).map(|value| headers.insert(name, value));
        match &settings.user_agent {
            Some(user_agent) => add(USER_AGENT, &evaluate(user_agent, flowfile)?)?,
            None => add(USER_AGENT, concat!("Flumen/", env!("CARGO_PKG_VERSION")))?,
        };
        if settings.sends_date {
            add(DATE, &httpdate::fmt_http_date(SystemTime::now()))?;
        }
        if let Some(parent) = Parent::for_request(flowfile.attribute(TRACEPARENT)) {
            add(HeaderName::from_static(TRACEPARENT), &parent.to_string())?;
        }
        let accepts_gzip = !own_headers.contains_key(ACCEPT_ENCODING) && !own_headers.contains_key(RANGE);
        if accepts_gzip {
            add(ACCEPT_ENCODING, "gzip")?;
        }
        let body = (has_body(&method) && settings.sends_body).then(|| flowfile.content().to_content());
        if body.is_some() {
            let content_type = evaluate(&settings.content_type, flowfile)?;
            add(CONTENT_TYPE, if content_type.trim().is_empty() { "application/octet-stream" } else { &content_type })?;
            if settings.compression == Compression::Gzip {
                add(CONTENT_ENCODING, "gzip")?;
            }
        }
        Ok(Request { method, url, headers, own_headers, body, accepts_gzip })
    }

    fn own_headers(&self, flowfile: FlowFile<'_>) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        if let Some(pattern) = &self.settings.header_pattern {
            for (name, value) in flowfile.attributes() {
                let is_unsent = FRAMING.iter().chain(&UNSENT).any(|unsent| unsent.eq_ignore_ascii_case(name));
                let is_own = name.starts_with("invokehttp.") || name.starts_with("error.") || name == TRACEPARENT;
                if is_unsent || is_own || !pattern.matches(name)? {
                    continue;
                }
                let name = HeaderName::try_from(name)
                    .map_err(|_| Error::failed(format!("the attribute `{name}` has no valid name for a header")))?;
                headers.append(&name, header_value(&name, value)?);
            }
        }
        for (name, template) in &self.headers {
            let mut value = header_value(name, &evaluate(template, flowfile)?)?;
            value.set_sensitive(template.is_sensitive());
            headers.insert(name, value);
        }
        Ok(headers)
    }
}
