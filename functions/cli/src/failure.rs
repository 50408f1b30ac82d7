//! An error as the operator sees it: what went wrong, and what to do about it.

use itertools::Itertools;
use janitor_core::error::{CloudError, ErrorKind};

/// AWS's codes for a session that has run out. EC2's is `RequestExpired`.
const EXPIRED: [&str; 4] = ["ExpiredToken", "ExpiredTokenException", "RequestExpired", "TokenRefreshRequired"];
const NOT_ACCEPTED: [&str; 4] =
    ["InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch", "InvalidSignatureException"];
const SIGN_IN: &str =
    "Sign in with `aws sso login`, `aws login` or `aws configure`, and choose the profile with --profile.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: String,
    pub remedy: String,
}

impl Failure {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// One message for all the calls that failed, if any did.
    pub fn of_calls(errors: &[CloudError]) -> Result<(), Self> {
        let Some(first) = errors.iter().find(|error| needs_sign_in(error)).or(errors.first()) else { return Ok(()) };
        if first.kind != ErrorKind::Denied || needs_sign_in(first) {
            return Err(first.clone().into());
        }
        let denied = errors.iter().filter(|error| error.kind == ErrorKind::Denied).map(|error| error.action.as_str());
        Err(Self::denied(&denied.unique().join(", "), first))
    }

    fn denied(actions: &str, first: &CloudError) -> Self {
        let remedy = "Allow that in IAM and in any organisation policy, or choose other credentials with --profile.";
        let cause = Some(first.cause()).filter(|it| !it.is_empty()).map(|it| format!("AWS's cause: \"{it}\". "));
        Self::new(format!("AWS denied {actions} ({})", first.code), cause.unwrap_or_default() + remedy)
    }
}

/// No further call can succeed with these credentials.
pub fn needs_sign_in(error: &CloudError) -> bool {
    let code = error.code.as_str();
    code == "NoCredentials" || EXPIRED.contains(&code) || NOT_ACCEPTED.contains(&code)
}

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        let CloudError { kind, action, code, message } = &error;
        match (code.as_str(), kind) {
            ("NoCredentials", _) => Self::new(format!("no AWS credentials could be loaded: {message}"), SIGN_IN),
            (code, _) if EXPIRED.contains(&code) => Self::new(
                format!("the AWS session has expired ({code})"),
                "Sign in again, with `aws sso login` for an SSO profile, and run the command again.",
            ),
            (code, _) if NOT_ACCEPTED.contains(&code) => Self::new(
                format!("AWS does not accept these credentials ({code})"),
                format!("Check that the region is enabled in the account. {SIGN_IN}"),
            ),
            ("NoAnswer", _) => Self::new(
                format!("AWS did not answer {action}: {message}"),
                "Check the network, the region's name and any --endpoint-url or AWS_ENDPOINT_URL.",
            ),
            (CloudError::TOO_SLOW, _) => Self::new(
                format!("AWS was too slow to answer {action}"),
                "Run the command again later. One subnet or security group needs fewer and smaller listings than a VPC.",
            ),
            ("UnreadableRecord", _) => Self::new(message, "Use the release of eks-janitor that is deployed."),
            (_, ErrorKind::Denied) => Self::denied(action, &error),
            (_, ErrorKind::Transient) => Self::new(error.to_string(), "This should pass: run the command again."),
            (_, ErrorKind::Gone | ErrorKind::InUse | ErrorKind::Refused) => {
                Self::new(error.to_string(), "Check the region, the profile and the endpoint, and run it again.")
            }
        }
    }
}
