//! The access token.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;

use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;
use tonic::codegen::http::HeaderMap;
use tonic::metadata::AsciiMetadataValue;

/// Holds the whole `authorization` value, marked so that it is never printed.
#[derive(Clone, Debug)]
pub struct Token(pub(crate) AsciiMetadataValue);

impl FromStr for Token {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let text = text.trim();
        let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        let value = format!("Bearer {text}").parse::<AsciiMetadataValue>().ok().filter(|_| is_plain);
        let mut value = value.ok_or_else(|| io::Error::other("the token must be printable ASCII with no spaces"))?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

impl Token {
    pub fn reveal(&self) -> &str {
        &self.0.to_str().expect("it was made from ASCII")["Bearer ".len()..]
    }

    /// Where a server keeps the token that it made, for clients of the same user.
    pub fn file() -> Option<PathBuf> {
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("flumen/token"))
    }

    pub fn stored() -> Option<Self> {
        fs::read_to_string(Self::file()?).ok()?.parse().ok()
    }

    pub fn stored_or_new() -> io::Result<Self> {
        let path = Self::file().ok_or_else(|| io::Error::other("there is no home folder to keep it in"))?;
        if !path.exists() {
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            // Only its owner can read a temporary file, and it appears whole.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", Self::random("")?.reveal())?;
            file.as_file().sync_all()?;
            match file.persist_noclobber(&path) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => return Err(lost.error),
                _ => {}
            }
        }
        fs::read_to_string(path)?.parse()
    }

    /// `prefix`, and 256 random bits.
    pub fn random(prefix: &str) -> io::Result<Self> {
        let mut random = [0; 32];
        SystemRandom::new().fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        format!("{prefix}{}", random.map(|byte| format!("{byte:02x}")).concat()).parse()
    }

    pub fn of_request(headers: &HeaderMap) -> Option<Self> {
        let (scheme, token) = headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
        token.parse().ok().filter(|_| scheme.eq_ignore_ascii_case("Bearer"))
    }

    pub fn sha256(&self) -> Vec<u8> {
        digest(&SHA256, self.reveal().as_bytes()).as_ref().to_vec()
    }
}

/// The time that it takes tells nothing of either token but its length.
impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}
