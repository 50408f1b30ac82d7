//! Turns an event into a job for one target. Nothing here can change the account.

mod event;
mod patrol;
mod request;

use event::Hint;
pub use event::{Coverage, Envelope};
pub use patrol::PATROL_COVERS;
use request::root_above;
pub use request::{DETAIL_TYPE as REQUEST_DETAIL_TYPE, Request, SOURCE, resolve};

use crate::dispatch::{Cause, Dispatcher, TriggerCall};
use crate::error::{CloudError, CloudResult, ErrorKind};
use crate::model::Stack;
use crate::ports::{Regions, Stacks};
use crate::target::Target;

/// Routes each event to the job of its target.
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
    /// `patrol_failed` is called for each region or stack that a patrol had to leave out.
    pub async fn handle(&self, event: &Envelope, patrol_failed: &dyn Fn(&CloudError)) -> CloudResult<Handled> {
        let region = event.region.as_str();
        match event.hint(self.coverage) {
            Err(cause) => Ok(Handled::Ignored(cause)),
            Ok(Hint::Job(target, cause)) => {
                self.jobs.wake(region, &target, &cause, &event.call(self.coverage)).await?;
                Ok(Handled::Passed(vec![target]))
            }
            Ok(Hint::Stack(id, cause)) => self.stack_event(region, id, &cause).await,
            Ok(Hint::Request) => self.request(event).await,
            Ok(Hint::Patrol) => self.patrol(patrol_failed).await,
        }
    }

    async fn pass(&self, region: &str, target: Target, cause: &Cause) -> CloudResult<Handled> {
        self.jobs.wake(region, &target, cause, &TriggerCall::default()).await?;
        Ok(Handled::Passed(vec![target]))
    }

    async fn stack_event(&self, region: &str, id: String, cause: &Cause) -> CloudResult<Handled> {
        let itself = Target::Stack { id: id.clone().into() };
        // A stack with an open job is a root that is being deleted, so CloudFormation need not be asked.
        if self.jobs.store.job(&itself.key(region)).await?.is_some_and(|job| job.open) {
            return self.pass(region, itself, cause).await;
        }
        let stacks = self.stacks.region(region);
        match root_above(&id, Stack::is_being_deleted, async |it| stacks.find(it).await).await {
            Ok(Ok(root)) => self.pass(region, root, cause).await,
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
        let stacks = self.stacks.region(region);
        match resolve(&request.named, &self.coverage.account, Stack::is_being_deleted, async |it| stacks.find(it).await)
            .await
        {
            Ok(Ok(target)) => {
                self.pass(region, target, &Cause::Request { id: event.id.clone(), dry_run: request.dry_run }).await
            }
            Ok(Err(cause)) => refuse(cause).await,
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            Err(error) => refuse(error.to_string()).await,
        }
    }
}
