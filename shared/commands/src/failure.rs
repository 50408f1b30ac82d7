//! An error as the operator sees it: what went wrong, and what to do about it.

use itertools::Itertools;
use janitor_core::error::{CloudError, ErrorKind, Trouble};
use janitor_core::text::NextStep;

const SIGN_IN: &str =
    "Sign in with `aws sso login`, `aws login` or `aws configure`, and choose the profile with --profile.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: String,
    pub remedy: String,
}

impl Failure {
    /// Where there are steps, they take the place of the remedy, on one line.
    #[must_use]
    pub(crate) fn with_steps(self, steps: &[NextStep]) -> Self {
        let sentence = |step: &NextStep| match &step.command {
            Some(command) => format!("{}: `{command}`.", step.advice),
            None => format!("{}.", step.advice),
        };
        if steps.is_empty() { self } else { Self { remedy: steps.iter().map(sentence).join(" "), ..self } }
    }

    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// For a target that does not exist, or that nobody is deleting.
    pub fn nothing_to_help(cause: &str, account: &str, region: &str) -> Self {
        let remedy = format!(
            "Check the name, and that account {account} and region {region} are meant. `eks-janitor scan` lists what is \
             stuck, and `eks-janitor preflight` looks at a live cluster."
        );
        Self::new(cause, remedy)
    }

    pub fn too_slow() -> Self {
        Self::new("AWS did not answer within three minutes", "Check the network and the endpoint.")
    }

    /// One message for all the calls that failed, if any did.
    pub fn of_calls(errors: &[CloudError]) -> Result<(), Self> {
        let Some(first) = errors.iter().min_by_key(|it| (!it.needs_sign_in(), it.trouble.is_some())) else {
            return Ok(());
        };
        if first.kind != ErrorKind::Denied || first.trouble.is_some() {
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

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        let CloudError { kind, action, code, message, trouble } = &error;
        match (trouble, kind) {
            (Some(Trouble::NoCredentials), _) => {
                Self::new(format!("no AWS credentials could be loaded: {message}"), SIGN_IN)
            }
            (Some(Trouble::SessionExpired), _) => Self::new(
                format!("the AWS session has expired ({code})"),
                "Sign in again, with `aws sso login` for an SSO profile, and run the command again.",
            ),
            (Some(Trouble::CredentialsRejected), _) => Self::new(
                format!("AWS does not accept these credentials ({code})"),
                format!("Check that the region is enabled in the account. {SIGN_IN}"),
            ),
            (Some(Trouble::NoAnswer), _) => Self::new(
                format!("AWS did not answer {action}: {message}"),
                "Check the network, the region's name and any --endpoint-url or AWS_ENDPOINT_URL.",
            ),
            (Some(Trouble::TooSlow), _) => Self::new(
                format!("AWS was too slow to answer {action}"),
                "Run the command again later. One subnet or security group needs fewer and smaller listings than a VPC.",
            ),
            (Some(Trouble::DeploymentUnread), _) => Self::new(
                format!(
                    "a deployed janitor may have a keep tag on record, and could not be asked: {action} failed ({code})"
                ),
                format!(
                    "AWS's cause: \"{}\". Allow that call, or try again. If you know that none is deployed, give --deployment none.",
                    error.cause()
                ),
            ),
            (Some(Trouble::OwnRecords), _) => Self::new(
                format!("{action} failed: {message}"),
                "Nothing is changed without a record. Set XDG_STATE_HOME to a directory that you can read and write.",
            ),
            (_, ErrorKind::Denied) => Self::denied(action, &error),
            (_, ErrorKind::Transient) => Self::new(error.to_string(), "This should pass: run the command again."),
            (_, ErrorKind::Gone | ErrorKind::InUse | ErrorKind::Refused) => {
                Self::new(error.to_string(), "Check the region, the profile and the endpoint, and run it again.")
            }
        }
    }
}
