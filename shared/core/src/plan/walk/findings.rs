//! Collects each blocker once, leaves to other jobs what is theirs, and notes what to watch.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::TimeDelta;
use itertools::Itertools;

use super::retry::RetryDecision;
use super::{Blocker, Walk};
use crate::cluster::Evidence;
use crate::inventory::Known;
use crate::memory::{MAX_REMEMBERED, Memory};
use crate::plan::deletion::{Deletion, NetworkPart};
use crate::plan::input::Phase;
use crate::plan::objection::Objection;
use crate::plan::reasons::{KeepReason, Proof, Veto, WaitReason};
use crate::plan::rules::ABANDONED_AFTER;
use crate::plan::scope::{Root, Subject};
use crate::plan::thing::{Kind, Thing};
use crate::plan::verdict::{Finding, Plan, Verdict};
use crate::recognise;
use crate::settings::Settings;
use crate::target::{JobKey, Target};
use crate::watch::{Probe, Watch};

pub(super) struct Findings<'a> {
    pub walk: Walk<'a>,
    pub memory: Memory,
    /// As [`Plan::retry_deletes`].
    pub retry_deletes: Vec<String>,
    list: Vec<Finding>,
    positions: HashMap<(Kind, String), usize>,
    /// The stacks, clusters and nodegroups whose vetoes shield a finding.
    shields: Vec<(Thing, Veto)>,
    watch: Watch,
    nudge: BTreeSet<JobKey>,
}

impl<'a> Findings<'a> {
    pub fn new(walk: Walk<'a>) -> Self {
        Self {
            walk,
            // What is still detached is noted again.
            memory: Memory { detached_since: BTreeMap::new(), ..walk.input.memory.clone() },
            retry_deletes: Vec::new(),
            list: Vec::new(),
            positions: HashMap::new(),
            shields: Vec::new(),
            watch: walk.scope.watch.clone(),
            nudge: BTreeSet::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn has_keeps(&self) -> bool {
        self.list.iter().any(|finding| matches!(finding.verdict, Verdict::Keep(_)))
    }

    /// Nothing more will happen by itself, or by the janitor's hand.
    pub fn is_settled(&self) -> bool {
        self.list
            .iter()
            .all(|finding| matches!(&finding.verdict, Verdict::Keep(reason) if *reason != KeepReason::NotRead))
    }

    /// Records that `blocker` holds `held`, in the chain of `root`. Returns whether the blocker is new.
    pub fn add(&mut self, root: &Root<'_>, held: &str, blocker: Blocker) -> bool {
        // A reason to keep the stuck resource itself is no blocker of it.
        if !matches!(root.subject, Subject::Settled(_, Objection::Keep(_))) {
            self.walk.gate.note_blocker(
                &mut self.memory,
                &root.resource,
                &blocker.thing,
                blocker.judged.as_ref().err(),
            );
        }
        self.insert(Some(&root.stuck.id), Some(held), blocker)
    }

    /// Records something that is shown in the chain of `root`, and holds nothing.
    pub fn add_beside(&mut self, root: &Root<'_>, blocker: Blocker) {
        self.insert(Some(&root.stuck.id), None, blocker);
    }

    /// Records something that holds nothing, but prevents the retry.
    pub fn add_obstacle(&mut self, thing: Thing, why: impl Into<Objection>) {
        self.insert(None, None, Blocker::staying(thing, why));
    }

    fn insert(&mut self, under: Option<&str>, held: Option<&str>, blocker: Blocker) -> bool {
        let verdict = self.verdict_on(&blocker);
        let thing = blocker.thing;
        let key = (thing.kind, thing.id.clone());
        let held = held.filter(|held| *held != thing.id).map(str::to_owned);
        if let Some(&position) = self.positions.get(&key) {
            let known = &mut self.list[position];
            known.thing.interfaces.extend(thing.interfaces);
            known.holds.extend(held.filter(|held| !known.holds.contains(held)));
            return false;
        }
        self.positions.insert(key, self.list.len());
        self.list.push(Finding { thing, verdict, under: under.map(str::to_owned), holds: held.into_iter().collect() });
        true
    }

    fn verdict_on(&mut self, Blocker { thing, judged }: &Blocker) -> Verdict {
        let objection = match self.other_job(thing) {
            Ok(Some((cluster, key))) => {
                self.leave_to(key, thing, judged.as_ref().err());
                return Verdict::Wait(WaitReason::OtherJob(cluster));
            }
            Ok(None) => judged.clone(),
            Err(unknown) => Err(unknown.into()),
        };
        let verdict = match objection {
            Ok(removal) => Verdict::Remove(removal),
            Err(Objection::Wait(reason)) => Verdict::Wait(reason),
            Err(Objection::Keep(reason)) => Verdict::Keep(reason),
            Err(Objection::Veto(shield, veto)) => {
                let shield = (Thing::shield(&shield), veto);
                let verdict = Verdict::Keep(KeepReason::Vetoed(shield.0.id.clone()));
                if !self.shields.contains(&shield) {
                    self.shields.push(shield);
                }
                verdict
            }
        };

        self.note(thing, &verdict);
        verdict
    }

    /// The open job, other than this one, of the deleted cluster that a thing belongs to.
    fn other_job(&self, thing: &Thing) -> Known<Option<(String, JobKey)>> {
        let (Some(cluster), Some(vpc)) = (&thing.cluster, &thing.vpc) else { return Ok(None) };
        // Two deleted clusters' jobs must not wait for each other.
        if matches!(self.walk.input.target, Target::DeletedCluster(_)) {
            return Ok(None);
        }
        let key = self.walk.inventory.records.clusters_in.get(vpc)?.open_job_of(cluster);
        Ok(key.map(|key| (cluster.clone(), key.clone())))
    }

    fn leave_to(&mut self, key: JobKey, thing: &Thing, objection: Option<&Objection>) {
        if objection.is_none() {
            self.nudge.insert(key.clone());
        }
        // While its cluster is ending, that job watches only the cluster. It would miss a node that leaves an interface
        // behind, so this job watches the interfaces, and wakes that one when there is a leak to remove.
        let is_released = matches!(objection, Some(Objection::Wait(WaitReason::BeingReleased(_))));
        if matches!(thing.kind, Kind::Interface | Kind::Instance) && !is_released {
            self.watch.moving.add(Probe::Interfaces(thing.interfaces.clone()));
        }
        self.watch.moving.add(Probe::DeletionJob { key });
    }

    fn note(&mut self, thing: &Thing, verdict: &Verdict) {
        let inventory = self.walk.inventory;
        let interfaces = Probe::Interfaces(thing.interfaces.clone());
        if matches!(verdict, Verdict::Wait(WaitReason::BeingReleased(_)) | Verdict::Keep(KeepReason::Abandoned(_))) {
            self.note_if_detached(thing);
        }
        let reason = match verdict {
            Verdict::Wait(reason) => reason,
            Verdict::Keep(KeepReason::VpcInUse(_)) => {
                // What uses the VPC may be no finding of this job, and may still be going.
                let all = thing.vpc.iter().filter_map(|vpc| inventory.candidates.interfaces_in.peek(vpc)).flatten();
                let statuses = all.map(|it| (it.id.clone(), it.status.clone())).take(MAX_REMEMBERED);
                return self.watch.still.add(Probe::Interfaces(statuses.collect()));
            }
            Verdict::Keep(_) => return self.watch.still.add(interfaces),
            Verdict::Remove(_) => return,
        };
        let shows_in_interfaces = thing.kind == Kind::Instance && !thing.interfaces.is_empty();
        let probe = match reason {
            WaitReason::ClusterBusy { name, status } => Probe::Cluster { name: name.clone(), status: status.clone() },
            _ if shows_in_interfaces => interfaces,
            WaitReason::NodegroupBusy { id, status } => Probe::Nodegroup { id: id.clone(), status: status.clone() },
            WaitReason::NodeEnding(id) => Probe::Instances([(id.clone(), "shutting-down".into())].into()),
            WaitReason::NodeAlive(id) => {
                let node = inventory.owners.instances.find(id).ok().flatten();
                self.watch
                    .still
                    .add(Probe::Instances(node.map(|it| (it.id.clone(), it.state.clone())).into_iter().collect()));
                interfaces
            }
            WaitReason::TooYoung { until } => {
                self.watch.look_no_later_than(*until);
                interfaces
            }
            WaitReason::OwnerMayLive | WaitReason::Detaching | WaitReason::BeingReleased(_) => interfaces,
            // No one probe would show these end.
            WaitReason::OtherDeletion(_) | WaitReason::Unlisted(_) => {
                return self.watch.look_no_later_than(inventory.read_at + TimeDelta::seconds(45));
            }
            WaitReason::NeedsYes(_) | WaitReason::RetryNeedsYes | WaitReason::LaterPass => {
                return self.watch.look_no_later_than(inventory.read_at);
            }
            // Each of these follows another finding, which has its own probe.
            WaitReason::VpcEmptying
            | WaitReason::AfterHolders
            | WaitReason::AfterBalancer
            | WaitReason::AfterFront(_)
            | WaitReason::AfterTheRest
            | WaitReason::ProofGoesLast
            | WaitReason::Unchecked(_)
            | WaitReason::OtherJob(_) => return,
        };
        self.watch.moving.add(probe);
    }

    fn note_if_detached(&mut self, thing: &Thing) {
        let is_detached = thing.interfaces.get(&thing.id).is_some_and(|status| status == "available");
        if is_detached && self.memory.detached_since.len() < MAX_REMEMBERED {
            let now = self.walk.inventory.read_at;
            let since = self.walk.input.memory.detached_since.get(&thing.id).copied().unwrap_or(now);
            self.memory.detached_since.insert(thing.id.clone(), since);
            if now < since + ABANDONED_AFTER {
                self.watch.look_no_later_than(since + ABANDONED_AFTER);
            }
        }
    }

    /// EKS's group may be all that would show somebody else's run that the cluster was EKS's, so the rest goes first.
    fn keep_proof_for_last(&mut self) {
        for position in 0..self.list.len() {
            let Finding { thing, verdict: Verdict::Remove(removal), .. } = &self.list[position] else { continue };
            let (Proof::ClusterDead { name, evidence }, Kind::SecurityGroup) = (removal.proof(), thing.kind) else {
                continue;
            };
            let is_on_record = matches!(evidence, Evidence::DeletionOnRecord | Evidence::StackResource)
                && !self.walk.input.intent.is_operators();
            let group = thing.vpc.as_ref().and_then(|vpc| self.walk.inventory.group(vpc, &thing.id).ok()?);
            let comes_first = |other: &Finding| {
                let may_go = other.verdict.leads_to_removal()
                    || matches!(other.verdict, Verdict::Wait(WaitReason::NodeEnding(_) | WaitReason::Detaching));
                let is_of_this_group =
                    other.thing.id == thing.id || (other.thing.kind == Kind::Rule && other.holds.contains(&thing.id));
                may_go
                    && !is_of_this_group
                    && other.thing.cluster.as_ref() == Some(name)
                    && other.thing.vpc == thing.vpc
            };
            if !is_on_record && group.and_then(recognise::eks_cluster_of).is_some() && self.list.iter().any(comes_first)
            {
                self.list[position].verdict = Verdict::Wait(WaitReason::ProofGoesLast);
            }
        }
    }

    pub fn into_plan(mut self, retry: RetryDecision) -> Plan {
        let Walk { scope, input, rules, .. } = self.walk;
        self.keep_proof_for_last();
        for (thing, veto) in std::mem::take(&mut self.shields) {
            self.add_obstacle(thing, veto);
        }
        self.memory.vpcs.extend(scope.subjects().filter_map(Subject::vpc).map(str::to_owned));
        self.note_stack_of_ending_cluster();
        // CloudFormation's events name nobody, but its `DeleteCluster` is made in the name of whoever deleted the stack.
        if let Some(tree) = scope.tree() {
            let mut records = self.walk.inventory.records.clusters_in.answers().flat_map(|it| &it.clusters);
            let its = records
                .find(|it| tree.clusters().contains(&it.name.as_str()) && it.ending_at >= tree.root().deletion_began);
            self.memory.begun_by = self.memory.begun_by.take().or(its.and_then(|it| it.deleted_by.clone()));
        }
        let retriable = match scope.deletion() {
            Deletion::Stack(tree) => input.settings.retries_stack(&tree.root().name),
            deletion => deletion.has_failed() && input.settings.retry,
        };
        let dead = rules.deaths.borrow().clone();
        let dead: Vec<_> = dead
            .iter()
            .filter_map(|((vpc, name), it)| Some((vpc.as_str(), name.as_str(), *it.as_ref().ok()?)))
            .collect();
        // What an operator says, or an empty VPC shows, holds for this run only.
        for (vpc, name, _) in dead.iter().filter(|(.., it)| !matches!(it, Evidence::Stated | Evidence::EmptyVpc)) {
            rules.owners.clusters.news_of_death(name, vpc).iter().flatten().for_each(|it| self.memory.note_cluster(it));
        }
        let room = MAX_REMEMBERED.saturating_sub(self.memory.dead_clusters.len());
        self.memory.dead_clusters.extend(dead.iter().map(|(_, name, _)| (*name).to_owned()).take(room));
        Plan {
            phase: scope.phase.clone(),
            stuck: scope.roots.iter().map(|root| root.stuck.clone()).collect(),
            retry_follows: retriable && input.intent.may_retry() && scope.phase == Phase::Stopped && !self.has_keeps(),
            retry_is_off: matches!(retry, RetryDecision::TurnedOff),
            retry: if let RetryDecision::Yes(retry) = retry { Some(*retry) } else { None },
            as_command: self.settings_of_command(&dead),
            is_operators: input.intent.is_operators(),
            // A job that could not see its target cannot tell which failure it has closed on, so that may be any so far.
            failed_at: match scope.deletion() {
                Deletion::Nothing if self.has_keeps() => Some(self.walk.inventory.read_at),
                deletion if deletion.has_failed() && scope.phase != Phase::Running => {
                    deletion.failed_at().max(input.intent.called_at)
                }
                _ => None,
            },
            retry_deletes: self.retry_deletes,
            findings: self.list,
            watch: self.watch,
            nudge: self.nudge,
            memory: self.memory,
        }
    }

    /// CloudFormation may not find a stack by its resources once that stack is deleted, so it is noted before.
    fn note_stack_of_ending_cluster(&mut self) {
        let Walk { scope, input, rules, .. } = self.walk;
        let Target::DeletedCluster(called) = input.target else { return };
        let own = self.memory.clusters.iter_mut().find(|it| it.is_same_cluster(called) && it.stack.is_none());
        if let Some(own) =
            own.filter(|_| scope.subjects().any(|it| matches!(it, Subject::Leftovers { ending: true, .. })))
        {
            own.stack =
                rules.owners.clusters.stacks(&own.name, Some(&own.vpc)).into_iter().flatten().exactly_one().ok();
        }
    }

    /// The command hears no events, and may be run without the deployed janitor's records. So its flags must say what
    /// this job knows from those.
    fn settings_of_command(&self, dead: &[(&str, &str, Evidence)]) -> Settings {
        let Walk { inventory, scope, input, .. } = self.walk;
        let mut settings = input.settings.clone();
        let stated = &mut settings.stated;
        let rules = self.walk.rules;
        let is_doomed = |part: NetworkPart<'a>| rules.doom_of(part).is_ok_and(|doom| doom.is_some());
        if let Deletion::Named(parts) = scope.deletion() {
            stated.being_deleted |= !parts.is_empty() && parts.iter().copied().all(is_doomed);
        }
        if input.intent.is_operators() {
            return settings;
        }
        for &(vpc, name, evidence) in dead {
            let groups = inventory.candidates.groups_in.peek(vpc).into_iter().flatten();
            let still_shows = groups.filter_map(recognise::eks_cluster_of).any(|it| it == name)
                || scope.tree().is_some_and(|tree| tree.clusters().contains(&name));
            let records = self.walk.rules.owners.clusters.records(name, Some(vpc));
            // Without the record of its keep tag, the command would take the word "gone" as leave to remove its things.
            let was_never_kept = records.is_ok_and(|all| all.iter().all(|it| !it.keep));
            if !still_shows && was_never_kept && !matches!(evidence, Evidence::StackResource | Evidence::EmptyVpc) {
                stated.gone.insert(name.into());
            }
        }
        // The word "gone" must not reach a namesake in another VPC.
        let vpcs = dead.iter().filter(|(_, name, _)| input.target.cluster() == Some(name)).map(|(vpc, ..)| *vpc);
        stated.in_vpc = vpcs.exactly_one().ok().filter(|_| !stated.gone.is_empty()).map(str::to_owned);
        settings.regions.clear();
        if rules.deletion_is_certain() != Ok(true) {
            (settings.terminate_orphan_nodes, settings.remove_unowned_interfaces) = (false, false);
        }
        settings
    }
}
