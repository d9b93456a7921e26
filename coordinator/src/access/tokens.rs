//! Named tokens. Each is its name and 256 random bits, and the Store holds its hash.

use std::time::Duration;

use flumen_api::{ListTokensResponse, NamedToken, Role, Token};
use flumen_storage::{FORMAT_VERSION, TokenRecord, check_version};
use prost::Message as _;
use tonic::Status;

use super::Caller;
use crate::{Coordinator, Result, not_found, unavailable};

const FOLDER: &str = "tokens";
const NAME_BYTES: usize = 64;
const RECHECK: Duration = Duration::from_secs(2);

/// A name is part of a path, on file systems that ignore letter case too.
fn is_name(name: &str) -> bool {
    name.len() <= NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.'))
}

impl Coordinator {
    async fn token_record(&self, name: &str) -> Result<Option<TokenRecord>> {
        if !is_name(name) {
            return Ok(None);
        }
        let Some(body) = self.backend.document(&format!("{FOLDER}/{name}")).await.map_err(unavailable)? else {
            return Ok(None);
        };
        let record = TokenRecord::decode(body).map_err(unavailable)?;
        check_version(record.format_version).map_err(unavailable)?;
        Ok(Some(record))
    }

    pub(super) async fn holder_of(&self, token: &Token) -> Result<Option<Caller>> {
        let (name, _) = token.reveal().rsplit_once('.').unwrap_or_default();
        // The cause could name the Store to somebody who has no token.
        let record = self.token_record(name).await.map_err(|cause| {
            tracing::warn!("cannot check a token: {}", cause.message());
            Status::unavailable("cannot check the token, because the Store failed")
        })?;
        let record = record.filter(|record| record.sha256 == token.sha256());
        Ok(record.map(|record| Caller::new(name, record.role.try_into().unwrap_or_default())))
    }

    pub(super) async fn await_revocation(&self, token: &Token) {
        tokio::time::sleep(RECHECK).await;
        while !matches!(self.holder_of(token).await, Ok(None)) {
            tokio::time::sleep(RECHECK).await;
        }
    }

    pub(super) async fn make_token(&self, name: &str, role: Role, maker: &Caller) -> Result<String> {
        if !is_name(name) || [Caller::ADMIN, Caller::LOCAL].contains(&name) {
            return Err(Status::invalid_argument(format!(
                "a token's name is up to {NAME_BYTES} lower-case ASCII letters, digits, `-`, `_` and `.`, starts with a \
                 letter or digit, and is neither `admin` nor `local`"
            )));
        }
        if role == Role::Unspecified {
            return Err(Status::invalid_argument("the request names no role"));
        }
        let token = Token::random(&format!("{name}."))?;
        let record = TokenRecord {
            format_version: FORMAT_VERSION,
            name: name.to_owned(),
            role: role.into(),
            sha256: token.sha256().into(),
            created_ms: flumen_model::now_ms(),
            created_by: maker.name.clone(),
        };
        let path = format!("{FOLDER}/{name}");
        match self.backend.create_document(&path, record.encode_to_vec().into()).await.map_err(unavailable)? {
            true => Ok(token.reveal().to_owned()),
            false => Err(Status::already_exists(format!("there is already a token `{name}`; revoke it first"))),
        }
    }

    /// Those whose names come after `after`.
    pub(super) async fn tokens(&self, after: &str, count: usize) -> Result<ListTokensResponse> {
        let mut names = self.backend.list_documents(FOLDER).await.map_err(unavailable)?;
        names.retain(|name| &**name > after);
        let mut page = ListTokensResponse::default();
        for name in names.iter().take(count) {
            if let Some(TokenRecord { name, role, created_ms, created_by, .. }) = self.token_record(name).await? {
                page.tokens.push(NamedToken { name, role, created_ms, created_by });
            }
        }
        if names.len() > count {
            page.next_page_token = names.swap_remove(count - 1);
        }
        Ok(page)
    }

    pub(super) async fn revoke(&self, name: &str) -> Result<()> {
        if self.token_record(name).await?.is_none() {
            let names = self.backend.list_documents(FOLDER).await.map_err(unavailable)?;
            return Err(not_found("token", name, names.iter().map(String::as_str)));
        }
        self.backend.delete_document(&format!("{FOLDER}/{name}")).await.map_err(unavailable)
    }
}
