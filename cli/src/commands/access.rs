//! `token` and `audit`: who may do what, and who did.

use clap::{Args, Subcommand, ValueEnum};
use flumen_api::access_service_client::AccessServiceClient;
use flumen_api::{
    AuditEntry, CreateTokenRequest, ListAuditEntriesRequest, ListTokensRequest, NamedToken, RevokeTokenRequest,
};
use serde_json::json;
use tonic::Code;

use crate::client::{Server, ServerOrDirectory};
use crate::exit::{Exit, Outcome};
use crate::output::{Output, table, time};

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// Sees flows and their status, but no content, attributes or error texts
    Viewer,
    /// Also starts and stops processors, and sees and moves FlowFiles
    Operator,
    /// Also deploys flows, and makes tokens
    Editor,
    /// Only attaches as a worker
    Worker,
}

#[derive(Subcommand)]
pub enum Token {
    /// Make a token, and print it this once
    Create {
        /// Stands for it in the audit log
        name: String,
        /// What it may do
        #[arg(long)]
        role: Role,
        #[command(flatten)]
        server: Server,
    },
    /// List the tokens, without their values
    List(Server),
    /// End a token for good
    Revoke {
        /// The token's name
        name: String,
        #[command(flatten)]
        server: Server,
    },
}

impl Token {
    pub async fn run(self, output: Output) -> Outcome {
        let (Self::Create { server, .. } | Self::List(server) | Self::Revoke { server, .. }) = &self;
        let mut client = AccessServiceClient::new(server.transport()?);
        match self {
            Self::Create { name, role, .. } => {
                let role = match role {
                    Role::Viewer => flumen_api::Role::Viewer,
                    Role::Operator => flumen_api::Role::Operator,
                    Role::Editor => flumen_api::Role::Editor,
                    Role::Worker => flumen_api::Role::Worker,
                };
                let request = CreateTokenRequest { name: name.clone(), role: role.into() };
                let token = client.create_token(request).await?.into_inner().token;
                output.print(|| json!({ "name": name, "role": role.word(), "token": token }), || token.clone())?;
            }
            Self::List(_) => {
                let (mut request, mut tokens) = (ListTokensRequest::default(), Vec::new());
                loop {
                    let page = client.list_tokens(request.clone()).await?.into_inner();
                    tokens.extend(page.tokens);
                    request.page_token = page.next_page_token;
                    if request.page_token.is_empty() {
                        break;
                    }
                }
                let row = |t: &NamedToken| [t.name.clone(), t.role().word(), time(t.created_ms), t.created_by.clone()];
                let entry = |[name, role, created, by]: [String; 4]| json!({ "name": name, "role": role, "created": created, "created_by": by });
                let rows = || tokens.iter().map(row);
                output.print(|| rows().map(entry).collect(), || table(["NAME", "ROLE", "CREATED", "BY"], rows()))?;
            }
            Self::Revoke { name, .. } => {
                client.revoke_token(RevokeTokenRequest { name: name.clone() }).await?;
                output.print(|| json!({ "name": name, "revoked": true }), || format!("Revoked {name}."))?;
            }
        }
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub struct Audit {
    /// Only the changes to this flow
    name: Option<String>,
    /// The most to list
    #[arg(long, default_value = "100")]
    limit: usize,
    #[command(flatten)]
    place: ServerOrDirectory,
}

impl Audit {
    pub async fn run(self, output: Output) -> Outcome {
        let list = async |transport| {
            let (mut client, mut entries) = (AccessServiceClient::new(transport), Vec::new());
            let mut request =
                ListAuditEntriesRequest { flow: self.name.clone().unwrap_or_default(), ..Default::default() };
            loop {
                let page = client.list_audit_entries(request.clone()).await?.into_inner();
                entries.extend(page.entries);
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() || entries.len() >= self.limit {
                    break;
                }
            }
            entries.truncate(self.limit);
            let row = |entry: &AuditEntry| {
                let AuditEntry { time_ms, caller, address, method, flow, details, code } = entry.clone();
                let outcome = code.map_or("Unfinished".to_owned(), |code| format!("{:?}", Code::from(code)));
                [time(time_ms), caller, address, method, outcome, flow, details]
            };
            let entry = |[time, token, address, call, outcome, flow, details]: [String; 7]| {
                json!({
                    "time": time, "token": token, "address": address, "call": call, "outcome": outcome, "flow": flow,
                    "details": details,
                })
            };
            let headings = ["TIME", "TOKEN", "FROM", "CALL", "OUTCOME", "FLOW", "DETAILS"];
            output
                .print(|| entries.iter().map(row).map(entry).collect(), || table(headings, entries.iter().map(row)))?;
            Ok(Exit::Done)
        };
        self.place.with(list).await
    }
}
