//! From the global flags to a signed-in account.

use std::time::Duration;

use futures::future::join_all;
use janitor_aws::deployment::{Deployment, Outputs};
use janitor_aws::{Aws, Options, SystemClock};
use janitor_core::error::{CloudError, ErrorKind};
use janitor_core::settings::Settings;
use janitor_core::text::{Command, shorten};
use tokio::time::timeout;

use crate::account::Account;
use crate::args::{self, Deployed, Global, Permits, Place};
use crate::failure::Failure;
use crate::output::warn;

/// A network may have no way to IAM, or to other regions.
const ELSEWHERE_ANSWERS_WITHIN: Duration = Duration::from_secs(20);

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
            aws = Aws::load(Options { region: Some(region.clone()), ..options.clone() }).await;
        }
        match aws.account().await {
            Ok(account) => Ok(Self { aws: aws.with_patient_reads(), account, region, profile }),
            Err(error) => Err(not_signed_in(error, &options).await),
        }
    }

    /// From now on, what the deployed janitor that covers this region has on record counts too. Returns its outputs.
    pub async fn honour(&mut self, flags: &Deployed) -> Result<Option<Outputs>, Failure> {
        let (stack, name) = (args::named("stack", &flags.deployment)?, args::clean(&flags.deployment));
        let home = stack.region().map(well_formed).transpose()?;
        // With no answer, it may.
        let other_forms = timeout(ELSEWHERE_ANSWERS_WITHIN, Deployment::may_have_other_form(&self.aws, name));
        let stack_only = other_forms.await == Ok(false);
        let mut found = self.deployment_in(home.as_ref().unwrap_or(&self.region), name, stack_only).await?;
        if found.is_none() && home.is_none() {
            // One janitor covers several regions, and only its own has its name.
            let regions = self.aws.cloud(&self.region).enabled_regions().await.unwrap_or_default();
            let others = regions.iter().filter(|it| **it != self.region);
            let searches = others.map(|it| timeout(ELSEWHERE_ANSWERS_WITHIN, self.deployment_in(it, name, stack_only)));
            found = join_all(searches).await.into_iter().find_map(|it| it.ok()?.ok()?);
        }
        let Some(deployment) = found else {
            if name != Deployed::DEFAULT {
                warn(&format!("found no janitor {name} that covers {}, so no record of one is honoured", self.region));
            }
            return Ok(None);
        };
        self.aws = self.aws.clone().honouring(deployment.store());
        Ok(Some(deployment.outputs))
    }

    /// `None` also if these credentials may not read it, or this network does not reach it.
    async fn deployment_in(&self, home: &str, name: &str, stack_only: bool) -> Result<Option<Deployment>, Failure> {
        let aws = self.aws.in_region(home);
        let covers = |it: &Deployment| home == self.region || it.outputs.other_regions.contains(&self.region);
        let found =
            if stack_only { Deployment::find_stack(&aws, name).await } else { Deployment::find(&aws, name).await };
        match found {
            Ok(found) => Ok(found.ok().filter(covers)),
            Err(error) if error.kind != ErrorKind::Transient => Ok(None),
            Err(error) if error.code == "NoAnswer" => {
                if home == self.region {
                    warn(&format!("{} cannot be reached, so no deployed janitor's records are honoured", error.action));
                }
                Ok(None)
            }
            // AWS is there and is struggling. What it did not tell may be a veto.
            Err(error) => Err(error.into()),
        }
    }

    pub fn settings(&self, permits: &Permits) -> Result<Settings, Failure> {
        permits.in_place(Settings::default(), Place { account: &self.account, region: &self.region })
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
async fn not_signed_in(error: CloudError, options: &Options) -> Failure {
    if error.code != "NoCredentials" {
        return error.into();
    }
    let profile = options.profile.clone().or_else(|| std::env::var("AWS_PROFILE").ok());
    if options.needs_mfa().await {
        let profile = profile.as_deref().unwrap_or("default");
        let export = Command::new("aws configure export-credentials").flag("profile", profile).flag("format", "env");
        return Failure::new(
            format!("profile {profile} asks for an MFA code, and the AWS SDK for Rust cannot prompt for one"),
            format!("Let the AWS CLI ask for it, with `eval \"$({export})\"`, and then leave out --profile."),
        );
    }
    let Some(profile) = profile else { return error.into() };
    let [sso, login] = ["aws sso login", "aws login"].map(|it| Command::new(it).flag("profile", &profile));
    Failure::new(
        format!("no AWS credentials could be loaded from profile {profile}: {}", error.message),
        format!("Sign in with `{sso}` or `{login}`, or check its name with `aws configure list-profiles`."),
    )
}
