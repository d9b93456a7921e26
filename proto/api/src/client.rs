//! Reaches a coordinator.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use tonic::body::Body;
use tonic::codegen::{StdError, http};
use tonic::service::interceptor::InterceptedService;
use tonic::service::{Interceptor, Routes};
use tonic::transport::{ClientTlsConfig, Endpoint};
use tonic::{Request, Status};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::Token;

type Connection = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

/// What the generated clients are made from.
pub type Transport = InterceptedService<Connection, Credentials>;

#[derive(Clone)]
pub struct Credentials {
    given: Option<Token>,
    /// The token that a local server stored is never sent to another machine.
    is_local: bool,
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        // Read for each call, since the server that writes it may start later.
        if let Some(token) = self.given.clone().or_else(|| self.is_local.then(Token::stored)?) {
            request.metadata_mut().insert("authorization", token.0);
        }
        Ok(request)
    }
}

/// Connects on the first call, and again after a failure. `https` trusts the system's authorities, or those in
/// `SSL_CERT_FILE`.
pub fn remote(url: &str, token: Option<Token>) -> Result<Transport, StdError> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let mut endpoint = Endpoint::from_shared(url)?
        .connect_timeout(Duration::from_secs(5))
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(20));
    let uri = endpoint.uri().clone();
    match uri.scheme_str() {
        _ if uri.authority().is_some_and(|authority| authority.as_str().contains('@')) => {
            return Err("it cannot hold a password; set FLUMEN_TOKEN".into());
        }
        Some("http") => {}
        Some("https") => endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?,
        _ => return Err("it must start with http:// or https://".into()),
    }
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let unreachable = move |error: tonic::transport::Error| {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Status::unavailable(format!("cannot reach Flumen at {}: {cause}", uri.to_string().trim_end_matches('/')))
    };
    let connection = Connection::new(endpoint.connect_lazy().map_err(unreachable));
    Ok(InterceptedService::new(connection, Credentials { given: token, is_local }))
}

/// Calls services of this process, with no socket between.
pub fn in_process(routes: Routes) -> Transport {
    let connection = Connection::new(ServiceExt::<http::Request<Body>>::map_err(routes, |never| match never {}));
    InterceptedService::new(connection, Credentials { given: None, is_local: false })
}
