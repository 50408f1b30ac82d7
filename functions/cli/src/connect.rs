//! From the global flags to a signed-in account.

use janitor_aws::{Aws, Options, SystemClock};
use janitor_core::error::CloudError;
use janitor_core::settings::Settings;
use janitor_core::text::{Command, shorten};

use crate::account::Account;
use crate::args::{self, Global};
use crate::failure::Failure;

pub struct Connection {
    pub aws: Aws,
    pub account: String,
    pub region: String,
    pub profile: Option<String>,
}

impl Connection {
    /// The region of an ARN wins over the environment's, and must agree with `--region`.
    pub async fn open(flags: &Global, arn_region: Option<&str>) -> Result<Self, Failure> {
        let arn_region = arn_region.map(well_formed).transpose()?;
        if let Some((given, own)) = flags.region.as_ref().zip(arn_region.as_ref()).filter(|(a, b)| a != b) {
            return Err(Failure::new(format!("--region is {given}, but the ARN says {own}"), "Leave out --region."));
        }
        let (profile, endpoint_url) = (flags.profile.clone(), flags.endpoint_url.clone());
        let options = Options { region: flags.region.clone().or(arn_region), profile: profile.clone(), endpoint_url };
        let mut aws = Aws::load(options.clone()).await;
        let region =
            well_formed(aws.home_region().filter(|it| !it.trim().is_empty()).ok_or_else(|| no_region(flags))?)?;
        // The SDK takes a variable as it is, with any stray space.
        if aws.home_region() != Some(&region) {
            aws = Aws::load(Options { region: Some(region.clone()), ..options }).await;
        }
        let account = aws.account().await.map_err(|error| not_signed_in(error, flags))?;
        Ok(Self { aws, account, region, profile })
    }

    pub fn account(&self, settings: Settings) -> Account<'_> {
        let (id, region, profile) = (self.account.clone(), self.region.clone(), self.profile.clone());
        Account { clouds: &self.aws, clock: &SystemClock, id, region, profile, settings }
    }
}

fn well_formed(region: &str) -> Result<String, Failure> {
    let cause = |rule| format!("{:?} is not a region: {rule}", shorten(region, 60));
    args::region(region).map_err(|rule| Failure::new(cause(rule), "Correct the ARN, AWS_REGION or the profile."))
}

fn no_region(flags: &Global) -> Failure {
    let cause = match &flags.profile {
        Some(profile) => format!("no region is set: profile {profile} names none, or does not exist"),
        None => "no region is set".into(),
    };
    Failure::new(cause, "Give --region, set AWS_REGION, or put a region in the profile.")
}

/// With the profile's name, where one was chosen.
fn not_signed_in(error: CloudError, flags: &Global) -> Failure {
    let profile = flags.profile.clone().or_else(|| std::env::var("AWS_PROFILE").ok());
    let Some(profile) = profile.filter(|_| error.code == "NoCredentials") else { return error.into() };
    let login = Command::new("aws sso login").flag("profile", &profile);
    Failure::new(
        format!("no AWS credentials could be loaded from profile {profile}: {}", error.message),
        format!("If it uses SSO, run `{login}`. Otherwise check its name with `aws configure list-profiles`."),
    )
}
