//! The version that everything stored carries.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Of job records, journal pages, queue messages, reports and saved inventories.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this release reads version {FORMAT_VERSION}")]
    Newer(u32),
    #[error("it is cut short or malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// Opens anything that the janitor stored. The version is checked first, since a newer format may not parse.
pub fn open<T: DeserializeOwned>(json: &str) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_str::<Versioned>(json)?.version {
        newer if newer > FORMAT_VERSION => Err(FormatError::Newer(newer)),
        _ => Ok(serde_json::from_str(json)?),
    }
}
