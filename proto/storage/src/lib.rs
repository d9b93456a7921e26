//! The formats in which Flumen stores and sends its own data.

include!(concat!(env!("OUT_DIR"), "/flumen.storage.v1.rs"));

/// Written into everything that is stored. Raise it when an older release could misread the data.
pub const FORMAT_VERSION: u32 = 1;

/// Refuses data that a later release wrote.
pub fn check_version(found: u32) -> std::io::Result<()> {
    if (1..=FORMAT_VERSION).contains(&found) {
        return Ok(());
    }
    Err(std::io::Error::new(
        std::io::ErrorKind::InvalidData,
        format!("the data has format version {found}, and this release of Flumen reads up to {FORMAT_VERSION}"),
    ))
}
