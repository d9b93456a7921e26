//! Who may make which call, and the record of those that change something.

mod audit;
mod rules;
mod tokens;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use flumen_api::access_service_server::AccessService;
use flumen_api::*;
use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use parking_lot::Mutex;
use tonic::service::Routes;
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};
use tonic::{Code, Status, async_trait};

use self::rules::{Effect, rule_for};
use crate::services::{Reply, page_size};
use crate::{Coordinator, Result, brief};

/// Who makes a call.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    name: String,
    role: Role,
    /// A flow and details, for the audit log.
    noted: Arc<Mutex<(String, String)>>,
}

impl Caller {
    const ADMIN: &str = "admin";
    const LOCAL: &str = "local";

    fn new(name: &str, role: Role) -> Self {
        Self { name: name.to_owned(), role, noted: Arc::default() }
    }

    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        request.extensions().get::<Self>().cloned().unwrap_or_default()
    }

    /// Whether it may see attributes and content, and the error texts that can quote them.
    pub fn sees_data(&self) -> bool {
        rules::includes(self.role, Role::Operator)
    }

    /// Says what the call is about, in place of any earlier note.
    pub fn note(&self, flow: &str, details: impl Into<String>) {
        *self.noted.lock() = (brief(flow.to_owned()), brief(details.into()));
    }
}

#[derive(Clone)]
struct Guard {
    coordinator: Arc<Coordinator>,
    /// `None` for a client in this process.
    admin: Option<Token>,
}

impl Coordinator {
    /// Puts every call of `routes` behind a token, and its [rule](rule_for).
    pub(crate) fn guarded(self: &Arc<Self>, routes: Routes, admin: Option<Token>) -> Routes {
        let admit = async |State(guard): State<Guard>, request: Request, next: Next| {
            guard.admit(request, next).await.unwrap_or_else(Status::into_http)
        };
        let guard = Guard { coordinator: self.clone(), admin };
        routes.into_axum_router().layer(axum::middleware::from_fn_with_state(guard, admit)).into()
    }
}

impl Guard {
    async fn admit(self, mut request: Request, next: Next) -> Result<Response> {
        let given = Token::of_request(request.headers());
        let (caller, revocable) = match (&self.admin, given) {
            (None, _) => (Some(Caller::new(Caller::LOCAL, Role::Editor)), None),
            (Some(admin), Some(given)) if *admin == given => (Some(Caller::new(Caller::ADMIN, Role::Editor)), None),
            (_, Some(given)) => (self.coordinator.holder_of(&given).await?, Some(given)),
            (_, None) => (None, None),
        };
        let caller = caller.ok_or_else(|| {
            Status::unauthenticated(
                "the access token is missing, wrong or revoked; set FLUMEN_TOKEN to one of the server's",
            )
        })?;
        let path = request.uri().path();
        let ((needed, effect), method) = (rule_for(path), brief(path.rsplit('/').next().unwrap_or(path).to_owned()));
        if !rules::includes(caller.role, needed) {
            let (name, has, needs) = (&caller.name, caller.role.word(), needed.word());
            tracing::warn!("refused {method:?} to the token `{name}`");
            return Err(Status::permission_denied(format!(
                "the token `{name}` has the role {has}, and {method} needs the role {needs}"
            )));
        }
        request.extensions_mut().insert(caller.clone());
        let response = match effect {
            Effect::Unlogged => next.run(request).await,
            Effect::Logged => {
                let entry = self.coordinator.begin_entry(&caller, address_of(&request), method).await?;
                let coordinator = self.coordinator.clone();
                // A task of its own, so that a client that hangs up leaves no change half made or without its outcome.
                let call = tokio::spawn(async move {
                    let response = next.run(request).await;
                    let code = Status::from_header_map(response.headers()).map_or(Code::Ok, |status| status.code());
                    coordinator.end_entry(entry, &caller, code).await;
                    response
                });
                call.await.map_err(|error| Status::internal(format!("the call failed: {error}")))?
            }
        };
        // A refusal is headers alone, and must stay so.
        let Some(token) = revocable.filter(|_| !response.headers().contains_key("grpc-status")) else {
            return Ok(response);
        };
        let revoked = async move { self.coordinator.await_revocation(&token).await };
        Ok(response.map(|body| Body::new(StreamBody::new(BodyStream::new(body).take_until(revoked)))))
    }
}

fn address_of(request: &Request) -> String {
    let secure = || Some(request.extensions().get::<TlsConnectInfo<TcpConnectInfo>>()?.get_ref());
    let connection = request.extensions().get::<TcpConnectInfo>().or_else(secure);
    connection.and_then(TcpConnectInfo::remote_addr).map(|address| address.ip().to_string()).unwrap_or_default()
}

#[async_trait]
impl AccessService for Coordinator {
    async fn create_token(&self, request: tonic::Request<CreateTokenRequest>) -> Reply<CreateTokenResponse> {
        let (caller, asked) = (Caller::of(&request), request.get_ref());
        caller.note("", format!("{}, as {}", asked.name, asked.role().word()));
        Ok(CreateTokenResponse { token: self.make_token(&asked.name, asked.role(), &caller).await? }.into())
    }

    async fn list_tokens(&self, request: tonic::Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        let asked = request.get_ref();
        self.tokens(&asked.page_token, page_size(asked.page_size)).await.map(Into::into)
    }

    async fn revoke_token(&self, request: tonic::Request<RevokeTokenRequest>) -> Reply<RevokeTokenResponse> {
        Caller::of(&request).note("", &request.get_ref().name);
        self.revoke(&request.get_ref().name).await.map(|()| RevokeTokenResponse {}.into())
    }

    async fn list_audit_entries(
        &self,
        request: tonic::Request<ListAuditEntriesRequest>,
    ) -> Reply<ListAuditEntriesResponse> {
        let asked = request.get_ref();
        self.audit_entries(&asked.flow, &asked.page_token, page_size(asked.page_size)).await.map(Into::into)
    }
}
