//! Identities. A child's uuid is a hash of where it came from plus its ordinal, so a replay gives the same uuids and
//! siblings are stored as one range.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_128_with_seed;

/// The identity of a FlowFile, message or blob: a version 8 uuid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u128);

/// The bits below the uuid's variant, in which ordinals count.
const ORDINAL_BITS: u128 = (1 << 62) - 1;
const FIXED_BITS: u128 = 0xf << 76 | 0b11 << 62;
const VERSION_AND_VARIANT: u128 = 8 << 76 | 0b10 << 62;

impl Id {
    fn from_hash(hash: u128) -> Self {
        Self(hash & !FIXED_BITS | VERSION_AND_VARIANT)
    }

    pub fn random() -> Self {
        // The standard library's hash keys come from the operating system and differ on every call.
        let keys = RandomState::new();
        Self::from_hash(u128::from(keys.hash_one(0u8)) << 64 | u128::from(keys.hash_one(1u8)))
    }

    /// The same id for the same bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::from_hash(xxh3_128_with_seed(bytes.as_ref(), 0))
    }

    /// An unrelated id that is the same for the same `self` and `salt`.
    #[inline]
    pub fn derive(self, salt: u64) -> Self {
        Self::from_hash(xxh3_128_with_seed(&self.to_bytes(), salt))
    }

    /// The member of this id's series with the given ordinal.
    #[inline]
    pub fn nth(self, ordinal: u64) -> Self {
        Self(self.0 & !ORDINAL_BITS | self.0.wrapping_add(ordinal.into()) & ORDINAL_BITS)
    }

    /// Like [`derive`](Self::derive), but neighbours stay neighbours, which keeps copies of a series compact.
    #[inline]
    pub fn sibling(self, salt: u64) -> Self {
        const KEPT_BITS: u128 = 0xffff_ffff;
        Self(Self(self.0 & !KEPT_BITS).derive(salt).0 & !KEPT_BITS | self.0 & KEPT_BITS)
    }

    /// 64 well-mixed bits of an id made by [`of`](Self::of) or [`derive`](Self::derive).
    pub fn salt(self) -> u64 {
        (self.0 >> 64) as u64 ^ self.0 as u64
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(u128::from_be_bytes(bytes.try_into().ok()?)))
    }

    pub(crate) fn write_to(self, text: &mut String) {
        for digit in 0..32 {
            if matches!(digit, 8 | 12 | 16 | 20) {
                text.push('-');
            }
            text.push(char::from(b"0123456789abcdef"[(self.0 >> (124 - 4 * digit)) as usize & 0xf] & 0x7f));
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(36);
        self.write_to(&mut text);
        f.write_str(&text)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a uuid")]
pub struct NotAnId(String);

impl FromStr for Id {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let digits = text.replace('-', "");
        let number = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32);
        number.map(Self).ok_or_else(|| NotAnId(text.to_owned()))
    }
}
