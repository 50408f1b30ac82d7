//! Collects each blocker once, leaves to other jobs what is theirs, and notes what to watch.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::TimeDelta;

use super::{Blocker, Walk};
use crate::inventory::Known;
use crate::memory::{MAX_REMEMBERED, Memory};
use crate::model::ClusterNameBuf;
use crate::plan::kind::Kind;
use crate::plan::objection::Objection;
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::plan::rules::ABANDONED_AFTER;
use crate::plan::scope::{ChainStart, StartKind};
use crate::plan::thing::Thing;
use crate::plan::verdict::{Finding, Verdict};
use crate::target::{JobKey, Target};
use crate::watch::{Probe, Watch};

pub(super) struct Findings<'a> {
    pub walk: Walk<'a>,
    pub memory: Memory,
    /// See [`Plan::retry_deletes`].
    pub retry_deletes: Vec<String>,
    pub list: Vec<Finding>,
    positions: HashMap<(Kind, String), usize>,
    /// The stacks, clusters and nodegroups whose vetoes cover a finding.
    pub veto_sources: Vec<(Thing, Veto)>,
    pub watch: Watch,
    pub nudge: BTreeSet<JobKey>,
}

impl<'a> Findings<'a> {
    pub fn new(walk: Walk<'a>) -> Self {
        Self {
            walk,
            // The list starts empty, and each ENI that is still detached is added again.
            memory: Memory { detached_since: BTreeMap::new(), ..walk.input.memory.clone() },
            retry_deletes: Vec::new(),
            list: Vec::new(),
            positions: HashMap::new(),
            veto_sources: Vec::new(),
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

    /// Whether every finding is kept, so that nothing more will happen by itself or by the janitor's hand.
    pub fn is_settled(&self) -> bool {
        self.list
            .iter()
            .all(|finding| matches!(&finding.verdict, Verdict::Keep(reason) if *reason != KeepReason::NotRead))
    }

    /// Records that `blocker` holds `held`, in the chain that begins at `start`. Returns whether the blocker is new.
    pub fn add(&mut self, start: &ChainStart<'_>, held: &str, blocker: Blocker) -> bool {
        // A reason to keep the stuck resource itself does not count as having seen a blocker of that resource.
        if !matches!(start.kind, StartKind::Decided(_, Objection::Keep(_))) {
            self.walk.gate.note_blocker(
                &mut self.memory,
                &start.resource,
                &blocker.thing,
                blocker.judged.as_ref().err(),
            );
        }
        self.insert(Some(&start.stuck.id), Some(held), blocker)
    }

    /// Records a thing that is shown in the chain that begins at `start`, but holds nothing.
    pub fn add_beside(&mut self, start: &ChainStart<'_>, blocker: Blocker) {
        self.insert(Some(&start.stuck.id), None, blocker);
    }

    /// Records a thing that holds nothing, but prevents the retry.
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
            for (id, status) in thing.interfaces {
                known.thing.add_interface(id, status);
            }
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
            Err(Objection::Veto(source, veto)) => {
                let vetoed = (Thing::veto_source(&source), veto);
                let verdict = Verdict::Keep(KeepReason::Vetoed(vetoed.0.id.clone()));
                if !self.veto_sources.contains(&vetoed) {
                    self.veto_sources.push(vetoed);
                }
                verdict
            }
        };

        self.note(thing, &verdict);
        verdict
    }

    /// If the thing belongs to a deleted cluster that has another open job, returns that cluster's name and the job's
    /// key.
    fn other_job(&self, thing: &Thing) -> Known<Option<(ClusterNameBuf, JobKey)>> {
        let (Some(cluster), Some(vpc)) = (&thing.cluster, &thing.vpc) else { return Ok(None) };
        // The jobs of two deleted clusters must not wait for each other.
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
        // While a cluster is being deleted, its job watches only the cluster, and would miss a node that leaves an ENI
        // behind. So this job watches the ENIs, and wakes the cluster's job when there is a leak to remove.
        let is_released = matches!(objection, Some(Objection::Wait(WaitReason::BeingReleased(_))));
        if matches!(thing.kind, Kind::Interface | Kind::Instance) && !is_released {
            self.watch.moving.add(Probe::Interfaces(thing.interfaces.iter().cloned().collect()));
        }
        self.watch.moving.add(Probe::DeletionJob { key });
    }

    fn note(&mut self, thing: &Thing, verdict: &Verdict) {
        let inventory = self.walk.inventory;
        let interfaces = Probe::Interfaces(thing.interfaces.iter().cloned().collect());
        if matches!(verdict, Verdict::Wait(WaitReason::BeingReleased(_)) | Verdict::Keep(KeepReason::Abandoned(_))) {
            self.note_if_detached(thing);
        }
        let reason = match verdict {
            Verdict::Wait(reason) => reason,
            Verdict::Keep(KeepReason::VpcInUse(_)) => {
                // The VPC's user may not be among this job's findings, and may still be on its way out. So all the
                // VPC's ENIs are watched.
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
            // No single probe would show when these waits end, so a full look is scheduled.
            WaitReason::OtherDeletion(_) | WaitReason::Unlisted(_) => {
                return self.watch.look_no_later_than(inventory.read_at + TimeDelta::seconds(45));
            }
            WaitReason::NeedsYes(_) | WaitReason::RetryNeedsYes | WaitReason::LaterPass | WaitReason::LaterBatch => {
                return self.watch.look_no_later_than(inventory.read_at);
            }
            // Each of these waits depends on another finding, which has its own probe.
            WaitReason::VpcEmptying
            | WaitReason::AfterBlockers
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
        let is_detached = thing.is_detached_interface() == Some(true);
        if is_detached && self.memory.detached_since.len() < MAX_REMEMBERED {
            let now = self.walk.inventory.read_at;
            let since = self.walk.input.memory.detached_since.get(&thing.id).copied().unwrap_or(now);
            self.memory.detached_since.insert(thing.id.clone(), since);
            if now < since + ABANDONED_AFTER {
                self.watch.look_no_later_than(since + ABANDONED_AFTER);
            }
        }
    }
}
