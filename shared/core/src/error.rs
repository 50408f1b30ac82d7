//! What a failed call means. Adapters sort AWS's codes into these meanings, and nothing above them reads a code.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// Throttling, a server error or no answer: look again.
    Transient,
    /// IAM or an organisation policy said no.
    Denied,
    /// The subject of the call does not exist.
    Gone,
    /// Something still uses the subject of the call.
    InUse,
    /// Any other no.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{action} failed with {code}: {message}")]
pub struct CloudError {
    pub kind: ErrorKind,
    /// As IAM names it: `eks:DescribeCluster`.
    pub action: String,
    pub code: String,
    pub message: String,
}

impl CloudError {
    pub fn new(kind: ErrorKind, action: &str, code: &str, message: &str) -> Self {
        Self { kind, action: action.into(), code: code.into(), message: crate::text::shorten(message, 300) }
    }
}

pub type CloudResult<T> = Result<T, CloudError>;
