//! What GetFile and ListFile share in choosing files.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flumen_expression::Template;
use flumen_processor::{DataSize, Error};

pub fn trouble(action: &str, path: &Path, error: io::Error) -> Error {
    Error::unavailable(format!("cannot {action} {}: {error}", path.display()))
}

pub fn input_directory(template: &Template) -> Result<PathBuf, Error> {
    let unusable = |error: String| Error::unavailable(format!("`Input Directory` cannot be used: {error}"));
    let directory = template.evaluate_alone().map_err(|error| unusable(error.to_string()))?;
    Ok(std::path::absolute(directory).map_err(|error| unusable(error.to_string()))?.components().collect())
}

/// Whether it is a plain file whose age and size lie between the least and the most.
pub fn admits(metadata: &Metadata, ages: (Duration, Option<Duration>), sizes: (DataSize, Option<DataSize>)) -> bool {
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
    metadata.is_file()
        && (ages.0..=ages.1.unwrap_or(Duration::MAX)).contains(&age)
        && (sizes.0..=sizes.1.unwrap_or(DataSize(u64::MAX))).contains(&DataSize(metadata.len()))
}
