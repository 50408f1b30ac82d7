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
    /// The code of a call, or of a whole look, that ran out of time.
    pub const TOO_SLOW: &str = "TooSlow";

    pub fn new(kind: ErrorKind, action: &str, code: &str, message: &str) -> Self {
        // EC2 ends a denial with a kilobyte that only STS can decode.
        let message = message.split(" Encoded authorization failure message").next().unwrap_or(message);
        Self { kind, action: action.into(), code: code.into(), message: crate::text::shorten(message, 700) }
    }

    /// AWS turned the call away for its rate, so it was not made.
    pub fn is_throttling(&self) -> bool {
        self.kind == ErrorKind::Transient
            && ["Throttl", "RequestLimitExceeded", "TooManyRequests"].iter().any(|sign| self.code.contains(sign))
    }

    /// A service control policy said no, which nobody in the account can change.
    pub fn is_forbidden_by_organisation(&self) -> bool {
        self.kind == ErrorKind::Denied && self.message.contains("service control policy")
    }

    /// AWS's own words for why. A denial's come last, after the caller's and the resource's ARNs.
    pub fn cause(&self) -> String {
        let start = ["with an explicit deny", "because no "].iter().find_map(|mark| self.message.find(mark));
        crate::text::shorten(self.message[start.unwrap_or(0)..].trim_end_matches('.'), 200)
    }
}

pub type CloudResult<T> = Result<T, CloudError>;
