//! Reads, plans and acts, round after round, until nothing is left to do or to wait for.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use futures::{StreamExt, stream};
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::cluster::record::TAG_SHOWS_WITHIN;
use janitor_core::plan::{Kind, Veto};
use janitor_core::report::{Item, Status, list_items};

use super::connection::{Connection, Setback, Step, TRY_AGAIN_AFTER};
use super::controller::{Controller, is_clearable};
use super::fence::command_to_lift;
use super::gate::{Change, Verb};
use super::hangs::Hangs;
use super::journal::{DRAIN, Journal};
use super::objects::{NODE_CLAIM, Object};
use super::outside::{AtStake, Outside};
use super::permit::Permit;
use super::plan::{Memory, Plan, plan, tally};
use super::port::KubeError;
use super::view::View;
use crate::console::{Console, Stop};
use crate::failure::Failure;

/// No change is made on a reading that is older than this, because a veto may have been put on since.
const EVIDENCE_LASTS: TimeDelta = TimeDelta::seconds(30);
/// ELB's rate limit allows the vetoes of this many load balancers to be read well within that time.
const BALANCERS_IN_A_ROUND: usize = 50;
/// An API server takes a new admission policy up within a second or two.
const SETTLES_IN: TimeDelta = TimeDelta::seconds(2);
/// No watch tells of a controller's death, so the cluster is read again this often.
const READ_AGAIN_AFTER: TimeDelta = TimeDelta::seconds(10);
/// For what no watch covers: load balancers in AWS, and objects whose watch has failed.
const POLL_EVERY: TimeDelta = TimeDelta::seconds(3);

pub(super) struct Rounds<'a> {
    pub connection: &'a Connection<'a>,
    console: &'a dyn Console,
    pub journal: Journal<'a>,
    memory: Memory,
    /// This and the fields below are from the last round.
    pub view: View,
    outside: Outside,
    pub plan: Plan,
    /// What keeps the awaited objects from going, and that only a person may override.
    pub stalls: Vec<Item>,
}

impl<'a> Rounds<'a> {
    /// Makes the first reading, with every veto in it. It changes nothing.
    pub async fn begin(connection: &'a Connection<'a>, console: &'a dyn Console) -> Result<Self, Failure> {
        let (memory, view, outside, plan, stalls) = Default::default();
        let journal = Journal::new(connection, DRAIN);
        let mut rounds = Self { connection, console, journal, memory, view, outside, plan, stalls };
        // A cluster with a veto in AWS is refused whether or not it can be reached.
        rounds.judge(None).await?;
        if rounds.is_keep_tag_only_on_record() {
            console.say("its keep tag was there a moment ago: waiting to be sure that it has been taken off");
            connection.context.session.sleep(TAG_SHOWS_WITHIN + TimeDelta::seconds(1)).await;
        } else if rounds.plan.is_refused {
            return Ok(rounds);
        }
        rounds.read_every_veto().await?;
        Ok(rounds)
    }

    pub async fn read_every_veto(&mut self) -> Result<(), Failure> {
        self.view = self.connection.persist_briefly(async || View::read(self.connection).await).await?;
        self.judge(None).await?;
        self.stalls = Hangs { connection: self.connection, view: &self.view }.of_routes(&self.plan.blocking_routes);
        Ok(())
    }

    fn is_keep_tag_only_on_record(&self) -> bool {
        let is_for_tag = |veto: &Item| veto.kind == Kind::Cluster && veto.code == Veto::KeepTag.wording().code;
        self.outside.vetoes.iter().any(is_for_tag) && !self.connection.cluster.tags.say_keep()
    }

    /// A network that drops or a server that is busy is waited out, up to the deadline.
    pub async fn run(&mut self, permit: &Permit, stop: &Stop, deadline: Time) -> Result<(), Failure> {
        let session = self.connection.context.session;
        loop {
            match self.round(permit, stop, deadline).await {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(Setback { failure, may_pass: true }) if session.now() < deadline && !stop.is_asked() => {
                    self.console.status(&format!("trying again, because {}", failure.cause));
                    session.sleep(TRY_AGAIN_AFTER).await;
                }
                Err(setback) => return Err(setback.failure),
            }
        }
    }

    /// Returns whether another round is needed.
    async fn round(&mut self, permit: &Permit, stop: &Stop, deadline: Time) -> Step<bool> {
        let (session, read_at) = (self.connection.context.session, self.connection.context.now());
        self.view = tokio::select! {
            biased;
            () = stop.asked() => return Ok(false),
            view = View::read(self.connection) => view?,
        };
        self.judge(Some(permit)).await?;
        self.name_stalls().await?;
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

    /// With no permit it reads the vetoes of every load balancer, and with one only those of the next to go.
    async fn judge(&mut self, permit: Option<&Permit>) -> Step<()> {
        let (Connection { context, cluster, .. }, view) = (self.connection, &self.view);
        let may_be_stripped = |object: &Object| !Controller(view).is_ready() && object.finalizers().any(is_clearable);
        let is_next = |object: &Object| {
            !self.memory.refusals.contains_key(object.uid()) && (!object.is_ending() || may_be_stripped(object))
        };
        let at_stake = match permit {
            Some(_) => AtStake { objects: &is_next, most_balancers: BALANCERS_IN_A_ROUND },
            None => AtStake { objects: &|_| true, most_balancers: usize::MAX },
        };
        let read = context.look(|inventory| Outside::of(inventory, &context.settings, cluster, view, &at_stake)).await;
        let (outside, inventory) =
            read.map_err(|error| Setback { may_pass: error.may_pass(), failure: error.into() })?;
        Failure::of_calls(&inventory.failures)?;
        self.memory.note(&self.view, &outside, context.now());
        // A webhook that had no pod may have one again.
        if Controller(&self.view).is_ready() {
            self.memory.refusals.retain(|_, refusal| !refusal.contains("no endpoints available"));
        }
        self.plan = plan(permit, &self.view, &outside, &self.memory, context.now());
        self.outside = outside;
        Ok(())
    }

    async fn act(&mut self, may_go_on: &dyn Fn(Time) -> bool) -> Step<()> {
        let changes = std::mem::take(&mut self.plan.changes);
        self.announce(&changes);
        let answers = self.journal.apply(&changes, may_go_on).await?;
        let (mut setback, has_changed) = (None, answers.contains(&Some(Ok(()))));
        for (change, answer) in changes.iter().zip(answers) {
            let object = change.object();
            match (answer, change.verb()) {
                (Some(Ok(())), Verb::Create) | (Some(Err(KubeError::Outdated(_))) | None, _) => {}
                (Some(Ok(())), Verb::Strip(_)) => self.memory.note_balancers(object, &self.outside, true),
                (Some(Ok(())), Verb::Delete) if self.view.webhooks().contains(object) => self.memory.refusals.clear(),
                (Some(Ok(())), Verb::Delete) => {
                    *self.memory.deletions.entry(object.title()).or_default() += 1;
                    self.memory.note_balancers(object, &self.outside, false);
                }
                (Some(Err(KubeError::Refused(cause))), Verb::Delete | Verb::Strip(_)) => {
                    self.memory.refusals.insert(object.uid().into(), cause);
                }
                (Some(Err(error)), verb) => {
                    setback = Some(self.connection.setback(&format!("{} {}", role_verb(verb), object.kind), error));
                }
            }
        }
        if setback.is_none() && (!has_changed || changes.iter().any(|change| *change.verb() == Verb::Create)) {
            self.connection.context.session.sleep(SETTLES_IN).await;
        }
        setback.map_or(Ok(()), Err)
    }

    /// The way back is printed before the fence goes up, so that it has been said however the drain ends.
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

    /// Each is said once, as soon as it is found.
    async fn name_stalls(&mut self) -> Step<()> {
        let claims = self.plan.awaited.iter().filter(|object| object.kind == NODE_CLAIM).collect_vec();
        let hangs = Hangs { connection: self.connection, view: &self.view };
        let stalls = [hangs.of_routes(&self.plan.blocking_routes), hangs.of_evictions(&claims).await?].concat();
        let is_first_round = self.journal.made.is_empty();
        let new = stalls.iter().filter(|stall| is_first_round || !self.stalls.contains(stall));
        let new = new.map(|stall| Item { status: Status::Waiting, ..stall.clone() }).collect_vec();
        self.console.tell(&list_items(&new, self.console.layout()));
        self.stalls = stalls;
        Ok(())
    }

    /// Ends when the awaited objects have gone. Where it cannot watch them, it ends when it is time to poll.
    async fn until_awaited_are_gone(&self) {
        let waiting = self.plan.items.iter().find(|item| item.status == Status::Waiting);
        waiting.inspect(|item| self.console.status(&format!("waiting for {} {}: {}", item.what, item.id, item.reason)));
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

/// As a ClusterRole has it.
fn role_verb(verb: &Verb) -> &'static str {
    match verb {
        Verb::Create => "create",
        Verb::Delete => "delete",
        Verb::Strip(_) => "patch",
    }
}
