//! Finds the deployed janitor that covers a region. "Could not ask" is not "there is none".

use futures::future::join_all;
use janitor_core::error::{CloudError, CloudResult, ErrorKind, Trouble};
use janitor_core::ports::{DeployedJanitor, Session};
use janitor_core::report::RunFlags;
use janitor_core::target::{SpecKind, TargetSpec};

use crate::failure::Failure;

/// What `--deployment` takes for "do not look".
const NONE: &str = "none";

pub(crate) async fn find_deployed(
    session: &dyn Session,
    region: &str,
    given: Option<&str>,
) -> Result<CloudResult<Option<DeployedJanitor>>, Failure> {
    let remedy = "Give the name or id of the janitor's stack, or --deployment none.";
    let name = match given {
        Some(NONE) => return Ok(Ok(None)),
        name => TargetSpec::parse(SpecKind::Stack, name.unwrap_or(RunFlags::USUAL_DEPLOYMENT)),
    };
    let name = name.map_err(|cause| Failure::new(format!("--deployment: {cause}"), remedy))?;
    let found = search(session, region, &name).await;
    let covers =
        |(home, it): &(String, DeployedJanitor)| home == region || it.other_regions.iter().any(|it| it == region);
    if let Some((_, deployed)) = found.iter().flatten().find(|it| covers(it)) {
        return Ok(Ok(Some(deployed.clone())));
    }
    match found.iter().find_map(|it| it.as_ref().err()) {
        Some(error) => Ok(Err(CloudError { kind: ErrorKind::Refused, ..unread(error.clone()) })),
        // A typing error must not drop the vetoes that it has on record.
        None if found.is_empty() && given.is_some() => Err(Failure::new(
            format!("no janitor {} is deployed in account {}", name.name(), session.account()),
            remedy,
        )),
        None => Ok(Ok(None)),
    }
}

/// Each janitor of that name with its home region, and each failure to ask.
async fn search(session: &dyn Session, region: &str, name: &TargetSpec) -> Vec<CloudResult<(String, DeployedJanitor)>> {
    let look_in = async |home: &str| match session.deployment(home, name.as_given()).await {
        // No janitor can work in a region that the organisation forbids.
        Err(error) if error.is_forbidden_by_organisation() && home != region => None,
        found => found.transpose().map(|stack| stack.map(|it| (home.to_owned(), it))),
    };
    let first = look_in(name.region().unwrap_or(region)).await;
    if first.is_some() || name.region().is_some() {
        return Vec::from_iter(first);
    }
    // One janitor covers several regions, and only its own has its name.
    match session.region(region).enabled_regions().await {
        Ok(all) => {
            join_all(all.iter().filter(|it| *it != region).map(|it| look_in(it))).await.into_iter().flatten().collect()
        }
        Err(error) => vec![Err(error)],
    }
}

/// A failure to read a deployed janitor. A table that is not there holds a veto like one that is denied.
pub(crate) fn unread(error: CloudError) -> CloudError {
    let kind = if error.kind == ErrorKind::Gone { ErrorKind::Refused } else { error.kind };
    let trouble = if error.needs_sign_in() { error.trouble } else { Some(Trouble::DeploymentUnread) };
    CloudError { kind, trouble, ..error }
}
