//! Runs the engine's jobs for `fix` and `guard`. They share a store, and so their vetoes and their rate budget.

use std::rc::Rc;

use async_trait::async_trait;
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::dispatch::{Cause, Dispatcher, TriggerCall};
use janitor_core::engine::{Engine, Invocation, Supervisor};
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::model::ClusterRecord;
use janitor_core::plan::{KeepReason, Phase, Plan, Verdict, WaitReason};
use janitor_core::ports::{Clock, Cloud, Notifier, Regions};
use janitor_core::report::{self, Item, Report, Status};
use janitor_core::target::Target;

use crate::context::Context;

impl Context<'_> {
    /// Opens or wakes the target's job. It will close with a report of all that it has changed in this run.
    /// It starts out knowing the clusters that were `seen`.
    pub(crate) async fn wake(&self, target: &Target, seen: &[ClusterRecord]) -> CloudResult<()> {
        let (key, running) = (target.key(&self.region), &self.records.running);
        let id = running.jobs.borrow().get(&key).map_or(0, |job| job.revision).to_string();
        self.dispatcher()
            .wake(&self.region, target, &Cause::Request { id, dry_run: false }, &TriggerCall::default())
            .await?;
        running.jobs.borrow_mut().entry(key).and_modify(|job| {
            job.work.untold_page = 0;
            // A guarded command comes to more resources of a VPC as it goes on.
            if let Target::Resources { .. } = target {
                job.target = target.clone();
            }
            for record in seen {
                job.work.memory.note_cluster(record);
            }
            job.work.unshared.extend_from_slice(seen);
        });
        Ok(())
    }

    /// The targets of the open jobs, each with the time of its next turn, soonest first.
    pub(crate) fn open_jobs(&self) -> Vec<(Time, Target)> {
        let (messages, jobs) = (self.records.messages.borrow(), self.records.running.jobs.borrow());
        let open = messages.iter().filter_map(|(key, (due, _))| Some((*due, jobs.get(key)?.target.clone())));
        open.sorted_by_key(|(due, _)| *due).collect()
    }

    /// Gives the target's job one turn, if it is open. Returns its report if that closes it.
    pub(crate) async fn take_turn(
        &self,
        target: &Target,
        supervisor: &dyn Supervisor,
        clock: &dyn Clock,
    ) -> CloudResult<Option<Report>> {
        let Some((_, message)) = self.records.messages.borrow_mut().remove(&target.key(&self.region)) else {
            return Ok(None);
        };
        let engine = Engine {
            clouds: self,
            jobs: Dispatcher { clock, ..self.dispatcher() },
            notifier: self,
            supervisor: Some(supervisor),
            account: self.account(),
            settings: &self.settings,
            flags: &self.flags,
        };
        Ok(engine.sweep(&message, Invocation { id: "command", deadline: None }).await?.report)
    }
}

impl Regions<dyn Cloud> for Context<'_> {
    fn region(&self, name: &str) -> Rc<dyn Cloud> {
        self.session.region(name)
    }
}

#[async_trait(?Send)]
impl Notifier for Context<'_> {
    /// The caller gets the report from the turn that made it.
    async fn publish(&self, _report: &Report) -> CloudResult<()> {
        Ok(())
    }

    async fn send_event(&self, _report: &Report) -> CloudResult<()> {
        Ok(())
    }
}

/// `false` once a keep rules out success, and no wait could end in a removal.
pub(crate) fn is_worth_waiting(target: &Target, plan: &Plan) -> bool {
    // What a cluster leaves is not in the plan until it is gone.
    !plan.waits_in_vain() || (target.cluster().is_some() && plan.phase == Phase::Running)
}

/// Only a `DeleteCluster` record could end such a wait, and none is coming.
pub(crate) fn waits_only_for_proof(plan: &Plan) -> bool {
    let waits = waits_of(plan).filter(|it| !it.leads_to_removal() || matches!(it, WaitReason::NeedsYes(_)));
    !plan.acts() && plan.phase != Phase::Running && waits.dedup().collect_vec() == [&WaitReason::OwnerMayLive]
}

pub(crate) fn waits_of(plan: &Plan) -> impl Iterator<Item = &WaitReason> {
    plan.findings.iter().filter_map(|it| if let Verdict::Wait(reason) = &it.verdict { Some(reason) } else { None })
}

/// For calls that are about to be made: `removing 2 ENIs`.
pub(crate) fn announcement(items: &[Item]) -> String {
    let verb = match items.first().map(|item| item.status) {
        Some(Status::Retried) => "retrying the deletion of",
        _ if items.iter().any(|item| item.status == Status::Detached) => "detaching or removing",
        _ => "removing",
    };
    format!("{verb} {}", report::tally(items))
}

/// The changes that failed for want of rights or credentials. Any other refusal is a finding, and no error.
pub(crate) fn denied_changes(plan: &Plan) -> impl Iterator<Item = CloudError> {
    let refused = plan.findings.iter().filter(|it| matches!(it.verdict, Verdict::Keep(KeepReason::CallFailed { .. })));
    let denied = refused.filter_map(|it| plan.memory.failed_call_for(&it.thing.id)).filter(|call| call.denied);
    denied.map(|call| CloudError {
        trouble: call.trouble,
        ..CloudError::new(ErrorKind::Denied, &call.action, &call.code, &call.cause)
    })
}
