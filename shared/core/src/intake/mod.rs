//! Turns an event into a job for one target. Nothing here can change the account.

mod event;
mod request;

use std::collections::BTreeSet;

use chrono::TimeDelta;
pub use event::Envelope;
use event::Hint;
pub use request::{DETAIL_TYPE as REQUEST_DETAIL_TYPE, Named, Request, SOURCE};

use crate::error::{CloudResult, ErrorKind};
use crate::job::{Cause, Dispatcher};
use crate::model::{Arn, Stack};
use crate::ports::{Regions, Stacks};
use crate::target::Target;

/// The patrol takes up stacks that failed within this time.
const PATROL_COVERS: TimeDelta = TimeDelta::hours(24);

/// Whose events count.
#[derive(Clone, Debug)]
pub struct Coverage {
    pub account: String,
    /// The home region too.
    pub regions: BTreeSet<String>,
    /// The name of the role whose calls are the janitor's own.
    pub own_role: String,
}

pub struct Intake<'a> {
    pub stacks: &'a dyn Regions<dyn Stacks>,
    pub jobs: Dispatcher<'a>,
    pub coverage: &'a Coverage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handled {
    /// These targets' jobs have heard of it.
    Passed(Vec<Target>),
    /// Holds the cause. Delivering the event again would change nothing.
    Ignored(String),
}

impl Intake<'_> {
    /// An error is a passing failure: deliver the event again.
    pub async fn handle(&self, event: &Envelope) -> CloudResult<Handled> {
        let region = event.region.as_str();
        match event.hint(self.coverage) {
            Err(cause) => Ok(Handled::Ignored(cause)),
            Ok(Hint::Job(target, cause)) => self.pass(region, target, &cause).await,
            Ok(Hint::Stack(id, cause)) => self.stack_event(region, id, &cause).await,
            Ok(Hint::Request) => self.request(event).await,
            Ok(Hint::Patrol) => self.patrol().await,
        }
    }

    async fn pass(&self, region: &str, target: Target, cause: &Cause) -> CloudResult<Handled> {
        self.jobs.wake(region, &target, cause).await?;
        Ok(Handled::Passed(vec![target]))
    }

    async fn stack_event(&self, region: &str, id: String, cause: &Cause) -> CloudResult<Handled> {
        let itself = Target::Stack { id: id.clone() };
        // A stack with an open job is a root that is being deleted, so CloudFormation need not be asked.
        if self.jobs.store.job(&itself.key(region)).await?.is_some_and(|job| job.open) {
            return self.pass(region, itself, cause).await;
        }
        match deleting_root(&*self.stacks.region(region), &id).await {
            Ok(Ok(root)) => self.pass(region, Target::Stack { id: root.id }, cause).await,
            Ok(Err(why_not)) => Ok(Handled::Ignored(why_not)),
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            // The sweeper will be denied too, and can say so in a notice.
            Err(_) => self.pass(region, itself, cause).await,
        }
    }

    async fn request(&self, event: &Envelope) -> CloudResult<Handled> {
        let refuse = async |cause: String| {
            let request = Cause::Request { id: event.id.clone(), dry_run: false };
            self.pass(&event.region, Target::BadRequest { cause }, &request).await
        };
        let request = match Request::parse(&event.detail) {
            Ok(request) => request,
            Err(cause) => return refuse(cause).await,
        };
        let region = request.region.as_deref().unwrap_or(&event.region);
        if !self.coverage.regions.contains(region) {
            return refuse(format!("region {region} is not covered: add it to the parameter Regions")).await;
        }
        match request.named.resolve(&*self.stacks.region(region), &self.coverage.account).await {
            Ok(Ok(target)) => {
                self.pass(region, target, &Cause::Request { id: event.id.clone(), dry_run: request.dry_run }).await
            }
            Ok(Err(cause)) => refuse(cause).await,
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            Err(error) => refuse(error.to_string()).await,
        }
    }

    /// One region's failure does not keep the others from their patrol.
    async fn patrol(&self) -> CloudResult<Handled> {
        let (mut woken, mut failure) = (Vec::new(), None);
        for region in &self.coverage.regions {
            if let Err(error) = self.patrol_region(region, &mut woken).await {
                tracing::error!(region, %error, "the patrol failed");
                failure = Some(error).filter(|error| error.kind == ErrorKind::Transient).or(failure);
            }
        }
        failure.map_or(Ok(Handled::Passed(woken)), Err)
    }

    async fn patrol_region(&self, region: &str, woken: &mut Vec<Target>) -> CloudResult<()> {
        let (stacks, since) = (self.stacks.region(region), self.jobs.clock.now() - PATROL_COVERS);
        for stack in stacks.failed_stacks().await?.into_iter().filter(|stack| stack.root.is_none()) {
            // The deletion time may be that of the first attempt, so an old one is checked against the failures.
            let is_recent = stack.deletion_began >= Some(since)
                || stacks
                    .stack_resources(&stack.id)
                    .await?
                    .iter()
                    .any(|it| it.has_failed() && it.changed_at >= Some(since));
            let target = Target::Stack { id: stack.id };
            if is_recent && self.jobs.wake(region, &target, &Cause::Patrol).await? {
                woken.push(target);
            }
        }
        Ok(())
    }
}

/// The root above a stack if somebody is deleting that, and otherwise why there is nothing to help.
async fn deleting_root(stacks: &dyn Stacks, name_or_id: &str) -> CloudResult<Result<Stack, String>> {
    let mut found = stacks.stack(name_or_id).await?;
    if let Some(root) = found.as_ref().and_then(|stack| stack.root.clone()) {
        found = stacks.stack(&root).await?;
    }
    Ok(match found {
        Some(stack) if stack.is_being_deleted() => Ok(stack),
        Some(stack) => Err(format!(
            "stack {} is {}, and only a deletion that is running or has failed is helped",
            stack.name, stack.status
        )),
        None => Err(format!("stack {} does not exist", Arn::parse(name_or_id).map_or(name_or_id, |arn| arn.name()))),
    })
}
