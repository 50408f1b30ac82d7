//! Turns the collected findings into a plan, and notes in the job's memory what this look has learnt.

use itertools::Itertools;

use super::Walk;
use super::findings::Findings;
use super::retry::RetryDecision;
use crate::cluster::Evidence;
use crate::memory::MAX_REMEMBERED;
use crate::model::{ClusterName, VpcId};
use crate::plan::deletion::{Deletion, NetworkPart};
use crate::plan::input::Phase;
use crate::plan::kind::Kind;
use crate::plan::reasons::{Proof, WaitReason};
use crate::plan::scope::StartKind;
use crate::plan::verdict::{Finding, Plan, Verdict};
use crate::recognise;
use crate::settings::Settings;
use crate::target::Target;

impl<'a> Findings<'a> {
    /// Postpones the removal of EKS's own security group until the cluster's other things have gone. For a later run
    /// without this job's records, that group may be the only proof that the cluster was an EKS cluster.
    fn keep_proof_for_last(&mut self) {
        for position in 0..self.list.len() {
            let Finding { thing, verdict: Verdict::Remove(removal), .. } = &self.list[position] else { continue };
            let (Proof::ClusterDead { name, evidence }, Kind::SecurityGroup) = (removal.proof(), thing.kind) else {
                continue;
            };
            let is_on_record = matches!(evidence, Evidence::DeletionOnRecord | Evidence::StackResource)
                && !self.walk.input.intent.is_from_operator();
            let group = thing.vpc.as_ref().and_then(|vpc| self.walk.inventory.group(vpc, &thing.id).ok()?);
            let comes_first = |other: &Finding| {
                let may_go = other.verdict.leads_to_removal()
                    || matches!(
                        other.verdict,
                        Verdict::Wait(WaitReason::NodeEnding(_) | WaitReason::Detaching | WaitReason::LaterBatch)
                    );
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
        for (thing, veto) in std::mem::take(&mut self.veto_sources) {
            self.add_obstacle(thing, veto);
        }
        self.memory.vpcs.extend(scope.start_kinds().filter_map(StartKind::vpc).map(VpcId::to_owned));
        self.note_stack_of_ending_cluster();
        self.note_batches();
        // CloudFormation's events do not say who deleted a stack. But CloudFormation calls `DeleteCluster` in that
        // person's name, so the cluster's record tells.
        if let Some(tree) = scope.tree() {
            let mut records = self.walk.inventory.records.clusters_in.answers().flat_map(|it| &it.clusters);
            let its =
                records.find(|it| tree.clusters().contains(&&*it.name) && it.ending_at >= tree.root().deletion_began);
            self.memory.begun_by = self.memory.begun_by.take().or(its.and_then(|it| it.deleted_by.clone()));
        }
        let retriable = match scope.deletion() {
            Deletion::Stack(tree) => input.settings.retries_stack(&tree.root().name),
            deletion => deletion.has_failed() && input.settings.retry,
        };
        let dead = rules.deaths.borrow().clone();
        let dead: Vec<_> =
            dead.iter().filter_map(|((vpc, name), it)| Some((&**vpc, &**name, *it.as_ref().ok()?))).collect();
        // A death is stored only if the evidence lasts. The operator's word and an empty VPC count for this run alone.
        for (vpc, name, _) in dead.iter().filter(|(.., it)| !matches!(it, Evidence::Stated | Evidence::EmptyVpc)) {
            for record in rules.ownership.clusters.news_of_death(name, vpc).iter().flatten() {
                self.memory.note_cluster(record);
            }
        }
        let room = MAX_REMEMBERED.saturating_sub(self.memory.dead_clusters.len());
        self.memory.dead_clusters.extend(dead.iter().map(|(_, name, _)| (*name).to_owned()).take(room));
        Plan {
            phase: scope.phase.clone(),
            stuck: scope.starts.iter().map(|start| start.stuck.clone()).collect(),
            retry_follows: retriable && input.intent.may_retry() && scope.phase == Phase::Stopped && !self.has_keeps(),
            retry_is_off: matches!(retry, RetryDecision::TurnedOff),
            retry: if let RetryDecision::Yes(retry) = retry { Some(*retry) } else { None },
            as_command: self.settings_of_command(&dead),
            is_from_operator: input.intent.is_from_operator(),
            // A job that could not read its target does not know which failure it is closing on, so it ends every
            // attempt up to now.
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

    fn note_batches(&mut self) {
        let is_going = |id: &str| self.list.iter().any(|it| it.thing.id == id && it.verdict.leads_to_removal());
        self.memory.batches = self.walk.rules.batch_progress(|id| !is_going(id)).into_iter().collect();
    }

    /// Records which stack made a cluster that is being deleted. CloudFormation may not find a stack by its resources
    /// once the stack has been deleted.
    fn note_stack_of_ending_cluster(&mut self) {
        let Walk { scope, input, rules, .. } = self.walk;
        let Target::DeletedCluster(called) = input.target else { return };
        let own = self.memory.clusters.iter_mut().find(|it| it.is_same_cluster(called) && it.stack.is_none());
        if let Some(own) =
            own.filter(|_| scope.start_kinds().any(|it| matches!(it, StartKind::Leftovers { ending: true, .. })))
        {
            own.stack =
                rules.ownership.clusters.stacks(&own.name, Some(&own.vpc)).into_iter().flatten().exactly_one().ok();
        }
    }

    /// The settings for a printed command. The command receives no events, and may be run without access to the
    /// deployed janitor's records. So its flags must state what this job knows from those.
    fn settings_of_command(&self, dead: &[(&VpcId, &ClusterName, Evidence)]) -> Settings {
        let Walk { inventory, scope, input, .. } = self.walk;
        let mut settings = input.settings.clone();
        let stated = &mut settings.stated;
        let rules = self.walk.rules;
        let is_doomed = |part: NetworkPart<'a>| rules.doom_of(part).is_ok_and(|doom| doom.is_some());
        if let Deletion::Named(parts) = scope.deletion() {
            stated.being_deleted |= !parts.is_empty() && parts.iter().copied().all(is_doomed);
        }
        if input.intent.is_from_operator() {
            return settings;
        }
        for &(vpc, name, evidence) in dead {
            let groups = inventory.candidates.groups_in.peek(vpc).into_iter().flatten();
            let still_shows = groups.filter_map(recognise::eks_cluster_of).any(|it| it == name)
                || scope.tree().is_some_and(|tree| tree.clusters().contains(&name));
            let records = self.walk.rules.ownership.clusters.records(name, Some(vpc));
            // If the cluster ever had the keep tag, `--cluster-is-gone` is not printed. A command that lacks the record
            // of that tag would take the flag as permission to remove the cluster's things.
            let was_never_kept = records.is_ok_and(|all| all.iter().all(|it| !it.keep));
            if !still_shows && was_never_kept && !matches!(evidence, Evidence::StackResource | Evidence::EmptyVpc) {
                stated.gone.insert(name.into());
            }
        }
        // `--cluster-is-gone` must not reach a cluster of the same name in another VPC.
        let vpcs = dead.iter().filter(|(_, name, _)| input.target.cluster() == Some(name)).map(|(vpc, ..)| *vpc);
        stated.in_vpc = vpcs.exactly_one().ok().filter(|_| !stated.gone.is_empty()).map(Into::into);
        settings.regions.clear();
        if rules.deletion_is_certain() != Ok(true) {
            (settings.terminate_orphan_nodes, settings.remove_unowned_interfaces) = (false, false);
        }
        settings
    }
}
