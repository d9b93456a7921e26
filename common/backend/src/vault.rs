//! The secrets of flows, encrypted in the Store.
//!
//! A random key seals them. The Store holds that key wrapped by a passphrase, so every process that has the passphrase
//! reaches it by itself, and a new passphrase only wraps it again.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use flumen_storage::{FORMAT_VERSION, Sealed, WrappedKey, check_version};
use prost::Message as _;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{aead, hmac, pbkdf2};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::Backend;

const KEYS: &str = "keys";
const ITERATIONS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

type Key = [u8; 32];

#[derive(Clone)]
pub struct Vault {
    backend: Arc<dyn Backend>,
    passphrase: Option<Arc<str>>,
    /// By document; `None` for a key that the passphrase does not open.
    keys: Arc<Mutex<BTreeMap<String, Option<Key>>>>,
}

/// Names and seals secrets under one key.
pub struct Sealer(Key);

impl Sealer {
    /// The same for the same secret, and useless for guessing it without the key.
    pub fn name(&self, secret: &str) -> String {
        let digest = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &subkey(&self.0, "name")), secret.as_bytes());
        hex(&digest.as_ref()[..12])
    }
}

impl Vault {
    pub fn new(backend: Arc<dyn Backend>, passphrase: Option<&str>) -> Self {
        Self { backend, passphrase: passphrase.map(Arc::from), keys: Arc::default() }
    }

    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    /// The keys that the passphrase opens, with their documents. There are several if coordinators made one at once.
    async fn keys(&self) -> Result<Vec<(String, Key)>> {
        let Some(passphrase) = &self.passphrase else { return Ok(Vec::new()) };
        let mut keys = self.keys.lock().await;
        for name in self.backend.list_documents(KEYS).await? {
            if !keys.contains_key(&name)
                && let Some(body) = self.backend.document(&format!("{KEYS}/{name}")).await?
            {
                let (wrapped, passphrase) = (WrappedKey::decode(body)?, passphrase.clone());
                check_version(wrapped.format_version)?;
                keys.insert(name, spawn_blocking(move || unwrap_key(wrapped, &passphrase)).await?);
            }
        }
        Ok(keys.iter().filter_map(|(name, key)| Some((name.clone(), (*key)?))).collect())
    }

    async fn add_key(&self, key: Key) -> Result<()> {
        let passphrase =
            self.passphrase.clone().context("this process has no key to encrypt the flow's secrets with")?;
        let salt = random::<16>()?;
        let wrapping = spawn_blocking(move || derive(&passphrase, &salt, ITERATIONS)).await?;
        let wrapped = WrappedKey {
            format_version: FORMAT_VERSION,
            salt: salt.to_vec().into(),
            iterations: ITERATIONS.get(),
            key: Some(encrypt(&wrapping, KEYS, &key)?),
        };
        // Oldest first, so that all coordinators seal with the same one.
        let name = format!("{:013}-{}", flumen_model::now_ms(), hex(&salt));
        self.backend.create_document(&format!("{KEYS}/{name}"), wrapped.encode_to_vec().into()).await?;
        self.keys.lock().await.insert(name, Some(key));
        Ok(())
    }

    /// Makes a key if the passphrase opens none.
    pub async fn sealer(&self) -> Result<Sealer> {
        if let Some((_, key)) = self.keys().await?.first() {
            return Ok(Sealer(*key));
        }
        let key = random()?;
        self.add_key(key).await?;
        Ok(Sealer(key))
    }

    pub async fn store(&self, sealer: &Sealer, secret: &str) -> Result<()> {
        let path = secret_path(&sealer.name(secret));
        let sealed = encrypt(&subkey(&sealer.0, "seal"), &path, secret.as_bytes())?;
        self.backend.create_document(&path, sealed.encode_to_vec().into()).await.map(drop)
    }

    /// Each named secret, or why this process cannot have it.
    pub async fn open(&self, names: Vec<String>) -> Result<BTreeMap<String, Result<String, String>>> {
        let keys = if names.is_empty() { Vec::new() } else { self.keys().await? };
        let mut opened = BTreeMap::new();
        for name in names {
            let path = secret_path(&name);
            let secret = match self.backend.document(&path).await? {
                None => Err("it was exported from another installation; write the value in its place"),
                Some(body) => {
                    let sealed = Sealed::decode(body)?;
                    check_version(sealed.format_version)?;
                    let plain = keys.iter().find_map(|(_, key)| decrypt(&subkey(key, "seal"), &path, &sealed));
                    plain.and_then(|plain| String::from_utf8(plain).ok()).ok_or(
                        "it was sealed with another key; every process needs the same FLUMEN_SECRET_KEY, or else the \
                         same FLUMEN_TOKEN",
                    )
                }
            };
            opened.insert(name, secret.map_err(str::to_owned));
        }
        Ok(opened)
    }

    /// Makes this passphrase open what `previous` did, and `previous` nothing. Says whether there was anything.
    pub async fn take_over_from(&self, previous: &str) -> Result<bool> {
        ensure!(self.passphrase.as_deref() != Some(previous), "the previous secret key is the same as the current one");
        let keys = Self::new(self.backend.clone(), Some(previous)).keys().await?;
        for (name, key) in &keys {
            self.add_key(*key).await?;
            self.backend.delete_document(&format!("{KEYS}/{name}")).await?;
        }
        Ok(!keys.is_empty())
    }
}

fn secret_path(name: &str) -> String {
    format!("secrets/{name}")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(bytes)
}

fn subkey(key: &Key, purpose: &str) -> Key {
    let digest = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), purpose.as_bytes());
    std::array::from_fn(|index| digest.as_ref()[index])
}

fn derive(passphrase: &str, salt: &[u8], iterations: NonZeroU32) -> Key {
    let mut key = Key::default();
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, salt, passphrase.as_bytes(), &mut key);
    key
}

fn unwrap_key(wrapped: WrappedKey, passphrase: &str) -> Option<Key> {
    let wrapping = derive(passphrase, &wrapped.salt, NonZeroU32::new(wrapped.iterations)?);
    decrypt(&wrapping, KEYS, &wrapped.key?)?.try_into().ok()
}

fn cipher(key: &Key) -> aead::LessSafeKey {
    aead::LessSafeKey::new(aead::UnboundKey::new(&aead::AES_256_GCM, key).expect("a key has 32 bytes"))
}

/// `place` is authenticated too, so that one secret cannot be swapped for another.
fn encrypt(key: &Key, place: &str, plain: &[u8]) -> Result<Sealed> {
    let (nonce, mut bytes) = (random()?, plain.to_vec());
    cipher(key)
        .seal_in_place_append_tag(aead::Nonce::assume_unique_for_key(nonce), aead::Aad::from(place), &mut bytes)
        .map_err(|_| anyhow!("the secret is too large to encrypt"))?;
    Ok(Sealed { format_version: FORMAT_VERSION, nonce: nonce.to_vec().into(), ciphertext: bytes.into() })
}

fn decrypt(key: &Key, place: &str, sealed: &Sealed) -> Option<Vec<u8>> {
    let (nonce, mut bytes) = (aead::Nonce::try_assume_unique_for_key(&sealed.nonce).ok()?, sealed.ciphertext.to_vec());
    Some(cipher(key).open_in_place(nonce, aead::Aad::from(place), &mut bytes).ok()?.to_vec())
}
