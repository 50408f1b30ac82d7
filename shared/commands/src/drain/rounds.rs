//! Reads, plans and acts, round after round, until nothing is left to do or to wait for.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use futures::{StreamExt, stream};
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::model::TAG_SHOWS_WITHIN;
use janitor_core::plan::{Kind, Veto};
use janitor_core::report::{Item, Status, list_items};

use super::aws_view::{AwsView, VetoesToRead};
use super::connection::{ClusterError, ClusterResult, Connection, TRY_AGAIN_AFTER};
use super::controller::{Controller, is_clearable};
use super::fence::command_to_lift;
use super::gate::{Change, Verb};
use super::hangs::Hangs;
use super::journal::{DRAIN, Journal};
use super::objects::{NODE_CLAIM, Object};
use super::permit::Permit;
use super::plan::{Memory, Plan, plan, tally};
use super::port::KubeError;
use super::view::ClusterView;
use crate::console::{Console, Stop};
use crate::failure::Failure;

/// No change is made on a read that is older than this, because somebody may have added a veto since.
const EVIDENCE_LASTS: TimeDelta = TimeDelta::seconds(30);
/// ELB's rate limit allows the vetoes of this many load balancers to be read well within [`EVIDENCE_LASTS`].
const BALANCERS_IN_A_ROUND: usize = 50;
/// An API server starts to enforce a new admission policy within a second or two.
const SETTLES_IN: TimeDelta = TimeDelta::seconds(2);
/// No watch reports a controller's death, so the whole cluster is read again this often.
const READ_AGAIN_AFTER: TimeDelta = TimeDelta::seconds(10);
/// How often the things that no watch covers are polled: load balancers in AWS, and objects whose watch has failed.
const POLL_EVERY: TimeDelta = TimeDelta::seconds(3);

pub(super) struct Rounds<'a> {
    pub connection: &'a Connection<'a>,
    console: &'a dyn Console,
    pub journal: Journal<'a>,
    memory: Memory,
    /// This field and those below are from the last round.
    pub view: ClusterView,
    aws: AwsView,
    pub plan: Plan,
    /// What stops the awaited objects from going, in the cases that only a person may override.
    pub hang_causes: Vec<Item>,
}

impl<'a> Rounds<'a> {
    /// Reads the cluster and every veto for the first time, and changes nothing.
    pub async fn begin(connection: &'a Connection<'a>, console: &'a dyn Console) -> Result<Self, Failure> {
        let (memory, view, aws, plan, hang_causes) = Default::default();
        let journal = Journal::new(connection, DRAIN);
        let mut rounds = Self { connection, console, journal, memory, view, aws, plan, hang_causes };
        // AWS is read first, so that a veto there is reported even if the cluster cannot be reached.
        rounds.judge(None).await?;
        if rounds.is_keep_tag_only_on_record() {
            console.say("its keep tag was there a moment ago: waiting to be sure that it has been taken off");
            connection.context.session.sleep(TAG_SHOWS_WITHIN + TimeDelta::seconds(1)).await;
        } else if rounds.plan.is_vetoed {
            return Ok(rounds);
        }
        rounds.read_every_veto().await?;
        Ok(rounds)
    }

    pub async fn read_every_veto(&mut self) -> Result<(), Failure> {
        self.view = self.connection.retry_briefly(async || ClusterView::read(self.connection).await).await?;
        self.judge(None).await?;
        self.hang_causes =
            Hangs { connection: self.connection, view: &self.view }.of_routes(&self.plan.blocking_routes);
        Ok(())
    }

    fn is_keep_tag_only_on_record(&self) -> bool {
        let is_for_tag = |veto: &Item| veto.kind == Kind::Cluster && veto.code == Veto::KeepTag.wording().code;
        self.aws.vetoes.iter().any(is_for_tag) && !self.connection.cluster.tags.say_keep()
    }

    /// Runs rounds until the drain is over. A lost connection or a busy server is retried until the deadline.
    pub async fn run(&mut self, permit: &Permit, stop: &Stop, deadline: Time) -> Result<(), Failure> {
        let session = self.connection.context.session;
        loop {
            match self.round(permit, stop, deadline).await {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(ClusterError { failure, may_pass: true }) if session.now() < deadline && !stop.is_asked() => {
                    self.console.status(&format!("trying again, because {}", failure.cause));
                    session.sleep(TRY_AGAIN_AFTER).await;
                }
                Err(failed) => return Err(failed.failure),
            }
        }
    }

    /// Runs one round, and returns whether another is needed.
    async fn round(&mut self, permit: &Permit, stop: &Stop, deadline: Time) -> ClusterResult<bool> {
        let (session, read_at) = (self.connection.context.session, self.connection.context.now());
        self.view = tokio::select! {
            biased;
            () = stop.asked() => return Ok(false),
            view = ClusterView::read(self.connection) => view?,
        };
        self.judge(Some(permit)).await?;
        self.tell_hang_causes().await?;
        let is_over =
            self.plan.changes.is_empty() && !self.plan.has(Status::Waiting) && !self.plan.has(Status::WouldRemove);
        if is_over || stop.is_asked() || session.now() >= deadline {
            return Ok(false);
        }
        if !self.plan.changes.is_empty() {
            self.act(&|now| !stop.is_asked() && now < deadline.min(read_at + EVIDENCE_LASTS)).await?;
            return Ok(true);
        }
        tokio::select! {
            biased;
            () = stop.asked() => {}
            () = self.until_awaited_are_gone() => {}
            () = session.sleep(READ_AGAIN_AFTER.min(deadline - session.now())) => {}
        }
        Ok(true)
    }

    /// Reads AWS and makes the plan. With no permit the vetoes of every load balancer are read. With a permit, only
    /// those of the load balancers that are next to go.
    async fn judge(&mut self, permit: Option<&Permit>) -> ClusterResult<()> {
        let (Connection { context, cluster, .. }, view) = (self.connection, &self.view);
        let may_be_stripped = |object: &Object| !Controller(view).is_ready() && object.finalizers().any(is_clearable);
        let is_next = |object: &Object| {
            !self.memory.failed_changes.contains_key(object.uid()) && (!object.is_ending() || may_be_stripped(object))
        };
        let to_read = match permit {
            Some(_) => VetoesToRead { objects: &is_next, most_balancers: BALANCERS_IN_A_ROUND },
            None => VetoesToRead { objects: &|_| true, most_balancers: usize::MAX },
        };
        let read = context.look(|inventory| AwsView::of(inventory, &context.settings, cluster, view, &to_read)).await;
        let (aws, inventory) =
            read.map_err(|error| ClusterError { may_pass: error.may_pass(), failure: error.into() })?;
        Failure::of_calls(&inventory.failures)?;
        self.memory.note(&self.view, &aws, context.now());
        // A change that failed because the controller's webhook had no pod is tried again, now that it has one.
        if Controller(&self.view).is_ready() {
            self.memory.failed_changes.retain(|_, error| !error.contains("no endpoints available"));
        }
        self.plan = plan(permit, &self.view, &aws, &self.memory, context.now());
        self.aws = aws;
        Ok(())
    }

    async fn act(&mut self, may_go_on: &dyn Fn(Time) -> bool) -> ClusterResult<()> {
        let changes = std::mem::take(&mut self.plan.changes);
        self.announce(&changes);
        let answers = self.journal.apply(&changes, may_go_on).await?;
        let (mut failed, has_changed) = (None, answers.contains(&Some(Ok(()))));
        for (change, answer) in changes.iter().zip(answers) {
            let object = change.object();
            match (answer, change.verb()) {
                (Some(Ok(())), Verb::Create) | (Some(Err(KubeError::Outdated(_))) | None, _) => {}
                (Some(Ok(())), Verb::Strip(_)) => self.memory.note_balancers(object, &self.aws, true),
                (Some(Ok(())), Verb::Delete) if self.view.webhooks().contains(object) => {
                    self.memory.failed_changes.clear()
                }
                (Some(Ok(())), Verb::Delete) => {
                    *self.memory.deletions.entry(object.title()).or_default() += 1;
                    self.memory.note_balancers(object, &self.aws, false);
                }
                (Some(Err(KubeError::Refused(cause))), Verb::Delete | Verb::Strip(_)) => {
                    self.memory.failed_changes.insert(object.uid().into(), cause);
                }
                (Some(Err(error)), verb) => {
                    failed = Some(self.connection.error_of(&format!("{} {}", role_verb(verb), object.kind), error));
                }
            }
        }
        if failed.is_none() && (!has_changed || changes.iter().any(|change| *change.verb() == Verb::Create)) {
            self.connection.context.session.sleep(SETTLES_IN).await;
        }
        failed.map_or(Ok(()), Err)
    }

    /// Says what is about to be changed. The command that lifts the fence is printed before the fence goes up, so that
    /// the person has it however the drain ends.
    fn announce(&self, changes: &[Change]) {
        let Connection { context, cluster, .. } = self.connection;
        for alike in changes.chunk_by(|a, b| role_verb(a.verb()) == role_verb(b.verb())) {
            let objects = tally(alike.iter().map(Change::object));
            match alike[0].verb() {
                Verb::Create => {
                    let lift = context.flags.command(&command_to_lift(&cluster.name, &context.region).to_string());
                    self.console.say("putting up a fence against new load balancers and nodes. This lifts it:");
                    self.console.tell(&format!("  {lift}\n"));
                }
                Verb::Delete => self.console.say(&format!("deleting {objects}")),
                Verb::Strip(_) => self.console.say(&format!("taking the dead controller's finalizer off {objects}")),
            }
        }
    }

    /// Finds what stops the awaited objects from going, and prints each cause once, as soon as it is found.
    async fn tell_hang_causes(&mut self) -> ClusterResult<()> {
        let claims = self.plan.awaited.iter().filter(|object| object.kind == NODE_CLAIM).collect_vec();
        let hangs = Hangs { connection: self.connection, view: &self.view };
        let hang_causes = [hangs.of_routes(&self.plan.blocking_routes), hangs.of_evictions(&claims).await?].concat();
        let is_first_round = self.journal.made.is_empty();
        let new = hang_causes.iter().filter(|cause| is_first_round || !self.hang_causes.contains(cause));
        let new = new.map(|cause| Item { status: Status::Waiting, ..cause.clone() }).collect_vec();
        self.console.tell(&list_items(&new, self.console.layout()));
        self.hang_causes = hang_causes;
        Ok(())
    }

    /// Waits until the awaited objects have gone. If they cannot be watched, waits until it is time to poll.
    async fn until_awaited_are_gone(&self) {
        let waiting = self.plan.items.iter().find(|item| item.status == Status::Waiting);
        if let Some(item) = waiting {
            self.console.status(&format!("waiting for {} {}: {}", item.what, item.id, item.reason));
        }
        if self.watch_awaited().await.is_none() {
            self.connection.context.session.sleep(POLL_EVERY).await;
        }
    }

    /// Returns `None` if there is nothing to watch, or if a watch fails or breaks off.
    async fn watch_awaited(&self) -> Option<()> {
        let mut left: BTreeMap<_, _> = self.plan.awaited.iter().map(|object| (object.uid(), object)).collect();
        let (server, mut watches) = (self.connection.server().await.ok()?, Vec::new());
        for kind in self.plan.awaited.iter().map(|object| &object.kind).unique() {
            watches.push(server.deletions(kind, self.view.versions.get(kind)?).await.ok()?);
        }
        let mut gone = stream::select_all(watches);
        loop {
            if let Some(object) = left.remove(gone.next().await?.as_str()) {
                self.console.say(&format!("{} is gone ({} to go)", object.title(), left.len()));
            }
            if left.is_empty() {
                return Some(());
            }
        }
    }
}

/// The verb as a ClusterRole spells it.
fn role_verb(verb: &Verb) -> &'static str {
    match verb {
        Verb::Create => "create",
        Verb::Delete => "delete",
        Verb::Strip(_) => "patch",
    }
}
