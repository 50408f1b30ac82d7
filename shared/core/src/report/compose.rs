//! Builds a report from a job's journal and its last plan.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::advice::Advisor;

use super::{Counts, Item, MonthlyCost, Outcome, Report, Status};
use crate::Time;
use crate::error::{CloudError, Trouble};
use crate::inventory::{Inventory, Unknown};
use crate::leftovers::{self, Leftovers, Reach};
use crate::model::{ClusterName, ClusterNameBuf};
use crate::plan::{Phase, Plan, Proof, Stuck};
use crate::settings::Settings;
use crate::target::Target;
use crate::text::NextStep;
use crate::tree::Tree;

/// Why a job closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    Settled,
    Planned,
    GaveUp,
    Stopped,
    /// The target did not exist at the first look.
    NotFound,
}

/// What a job has changed since its last notice.
#[derive(Default)]
pub struct Changes {
    /// Each changed item, with whether AWS's answer to the call is on record.
    pub items: Vec<(Item, bool)>,
    /// The stuck resources that those items held.
    pub stuck: Vec<Stuck>,
}

static NO_CHANGES: Changes = Changes { items: Vec::new(), stuck: Vec::new() };

/// What a report needs in addition to the last plan.
#[derive(Clone, Copy)]
pub struct Closing<'a> {
    pub target: &'a Target,
    pub how: CloseReason,
    pub changes: &'a Changes,
    pub opened_at: Time,
    /// AWS refused somebody else's call to delete the target.
    pub was_refused: bool,
}

impl<'a> Closing<'a> {
    /// The closing of a plan that is only shown, and not acted on.
    pub fn of_plan(target: &'a Target, plan: &Plan, at: Time) -> Self {
        let how = if plan.phase == Phase::Finished { CloseReason::NotFound } else { CloseReason::Planned };
        Self { target, how, changes: &NO_CHANGES, opened_at: at, was_refused: false }
    }

    /// Builds the report. This asks `inventory` for a few more facts, so call it through the observer.
    pub fn report(&self, plan: &Plan, inventory: &Inventory) -> Report {
        self.report_with(plan, inventory, self.leftovers(plan, inventory))
    }

    pub(crate) fn report_with(&self, plan: &Plan, inventory: &Inventory, leftovers: Leftovers) -> Report {
        let mut report = self.report_without_steps(plan, inventory, leftovers);
        let advisor = Advisor { target: self.target, settings: &plan.as_command, inventory };
        if let Some(name) = self.target.cluster().filter(|_| report.leftovers.matter() && !plan.is_from_operator) {
            let explain = Target::named_cluster(name).command("explain", &inventory.region);
            report.next.push(NextStep::new("Decide about what it left outside the VPC. To list that again", explain));
        }
        report.next.extend(self.next_steps(plan, &report, advisor));
        report
    }

    pub fn report_without_steps(&self, plan: &Plan, inventory: &Inventory, leftovers: Leftovers) -> Report {
        let region = &inventory.region;
        let advisor = Advisor { target: self.target, settings: &plan.as_command, inventory };
        let mut found = plan.findings.iter().map(|finding| Item::advised(finding, advisor, &plan.memory)).collect_vec();
        for (item, cause) in found.iter_mut().zip(plan.first_causes()) {
            item.kept_for = cause.map(|finding| finding.thing.id.clone());
        }
        if self.how == CloseReason::GaveUp {
            for item in found.iter_mut().filter(|item| item.status == Status::WouldRemove) {
                item.status = Status::Waiting;
            }
        }
        if self.how == CloseReason::Stopped {
            for item in found.iter_mut().filter(|item| item.status == Status::Waiting) {
                item.next = None;
            }
        }
        let mut report = self.begin(inventory, inventory.read_at, found);
        report.stuck = plan.stuck.iter().cloned().chain(report.stuck).unique_by(|it| it.id.clone()).collect();
        report.note_what_restoring_needs(plan.phase == Phase::Finished);
        report.set_leftovers(leftovers);
        report.cluster = self.cluster(plan, &report, inventory).map(Into::into);
        report.still_failed = self.is_still_failed(plan, inventory);
        report.begun_by = plan.memory.begun_by.clone();
        let (outcome, summary) = self.summarise(plan, &report, inventory);
        report.outcome = outcome;
        report.headline = format!("{} ({region}): {summary}", self.title(&report));
        if self.target.cluster().is_some() && report.leftovers.matter() {
            report.headline += &format!(", and it left {}", leftovers::tally(&report.leftovers.things));
        }
        report
    }

    pub(crate) fn blind_report(
        &self,
        inventory: &Inventory,
        settings: &Settings,
        at: Time,
        error: &CloudError,
    ) -> Report {
        let (cause, advice) = match error.is(Trouble::TooSlow) {
            true => ("AWS was too slow", "The command waits longer for an answer"),
            false => ("the account could not be read", "Once AWS answers again"),
        };
        let headline = format!("{} ({}): gave up, {cause}", self.target.title(), inventory.region);
        let settings = Settings { regions: BTreeSet::new(), ..settings.clone() };
        let fix = settings.fix_command(self.target, &inventory.region);
        let next = vec![NextStep::new(format!("The last error: {error}. {advice}"), fix)];
        Report {
            headline,
            next,
            cluster: self.target.cluster().map(Into::into),
            ..self.begin(inventory, at, Vec::new())
        }
    }

    /// The job's stack. CloudFormation still returns a deleted stack if it is asked by id.
    pub(super) fn tree<'i>(&self, inventory: &'i Inventory) -> Option<Tree<'i>> {
        let Target::Stack { id } = self.target else { return None };
        Tree::read(inventory, inventory.subjects.stack.get(id).ok()?.as_ref()?).ok()
    }

    /// The cluster that the report is about: the target's own, or else the only one that the findings name.
    fn cluster(&self, plan: &Plan, report: &Report, inventory: &Inventory) -> Option<String> {
        let own = match self.target {
            Target::Nodegroup { id, .. } => Some(id.cluster.as_str()),
            Target::Stack { .. } => {
                self.tree(inventory).and_then(|tree| tree.clusters().first().copied()).map(ClusterName::as_str)
            }
            target => target.cluster().map(ClusterName::as_str),
        };
        let named = report
            .items
            .iter()
            .filter_map(|it| it.cluster.as_deref())
            .chain(plan.memory.dead_clusters.iter().map(ClusterNameBuf::as_id));
        own.or_else(|| named.unique().exactly_one().ok().map(ClusterName::as_str)).map(str::to_owned)
    }

    fn begin(&self, inventory: &Inventory, at: Time, found: Vec<Item>) -> Report {
        let items = self.changes(&found).into_iter().chain(found).collect_vec();
        // A thing that was removed a moment ago may still be listed, and must not be reported again as still to remove.
        let removed: BTreeSet<String> =
            items.iter().filter(|it| it.status == Status::Removed).map(|it| it.id.clone()).collect();
        let items =
            items.into_iter().filter(|it| it.status != Status::WouldRemove || !removed.contains(&it.id)).collect_vec();
        Report {
            version: crate::JSON_VERSION,
            outcome: Outcome::GaveUp,
            headline: String::new(),
            target: self.target.clone(),
            region: inventory.region.clone(),
            account: Some(inventory.account.clone()).filter(|it| !it.is_empty()),
            cluster: None,
            begun_by: None,
            opened_at: self.opened_at,
            finished_at: at,
            counts: Counts::of(&items),
            still_failed: false,
            stuck: self.changes.stuck.iter().cloned().unique_by(|it| it.id.clone()).collect(),
            monthly_cost: MonthlyCost::of(&items, &Leftovers::default()),
            items,
            volumes: Vec::new(),
            leftovers: Leftovers::default(),
            forecast: Vec::new(),
            next: Vec::new(),
            omitted: Vec::new(),
        }
    }

    /// Lists each changed thing once, and each retry. A call with no answer on record counts as made if the thing has
    /// gone.
    fn changes(&self, found: &[Item]) -> Vec<Item> {
        let still_there: BTreeSet<&str> =
            found.iter().filter(|it| it.code != "node-ending").map(|it| it.id.as_str()).collect();
        let (mut changes, mut positions) = (Vec::<Item>::new(), HashMap::<_, usize>::new());
        for (changed, is_confirmed) in &self.changes.items {
            let mut item = changed.clone();
            let is_retry = item.status == Status::Retried;
            // After a retry or a detachment the thing still exists, so its presence does not show that the call was not
            // made.
            let leaves_subject = is_retry || item.status == Status::Detached;
            match is_confirmed {
                true => {}
                false if leaves_subject || !still_there.contains(item.id.as_str()) => {
                    item.reason.push_str(" (AWS's answer is not on record)");
                }
                false => continue,
            }
            match positions.get(&(item.kind, &changed.id)) {
                // The first entry's description is kept, because it names the instance that the ENI was detached from.
                Some(&position) if !is_retry => {
                    changes[position] = Item { what: changes[position].what.clone(), ..item }
                }
                _ => {
                    positions.insert((item.kind, &changed.id), changes.len());
                    changes.push(item);
                }
            }
        }
        changes
    }

    /// What dead clusters left outside the VPC. A cluster's own job lists all of it. Any other job lists only the
    /// volumes, and only if the cluster has no job of its own.
    pub(crate) fn leftovers(&self, plan: &Plan, inventory: &Inventory) -> Leftovers {
        let is_operator = plan.is_from_operator;
        if let Some(name) = self.target.cluster() {
            let is_only_asked = self.how == CloseReason::Planned && is_operator;
            let reach = if is_only_asked { Reach::Everything } else { Reach::WhatMatters };
            let is_proven =
                matches!(self.target, Target::DeletedCluster(_)) || plan.memory.dead_clusters.contains(name);
            return leftovers::of_dead_cluster(inventory, name, is_proven, reach);
        }
        let changed = self.changes.items.iter().map(|(item, _)| item);
        let cleared = changed.filter(|it| it.code == Proof::CLUSTER_DEAD).filter_map(|it| it.cluster.as_deref());
        let own = self.tree(inventory).and_then(|tree| tree.deleted_clusters(inventory).ok()).unwrap_or_default();
        let met = plan.memory.dead_clusters.iter().map(ClusterNameBuf::as_id);
        let has_own_job = |name: &ClusterName| {
            let mut records = plan.memory.vpcs.iter().map(|vpc| inventory.records.clusters_in.get(vpc));
            records.any(|stored| stored.map_or_else(|why| why == Unknown::NotRead, |it| it.has_job_of(name)))
        };
        let mut all = Leftovers::default();
        for name in cleared.chain(own).chain(met).sorted().dedup().filter(|name| is_operator || !has_own_job(name)) {
            let left = leftovers::of_dead_cluster(inventory, name, true, Reach::Volumes);
            all.things.extend(left.things);
            all.not_looked_at.extend(left.not_looked_at);
        }
        all
    }
}

impl Report {
    /// A report of things that a scan has found without making a plan.
    pub(crate) fn of_items(target: &Target, inventory: &Inventory, summary: &str, items: Vec<Item>) -> Self {
        let at = inventory.read_at;
        let closing =
            Closing { target, how: CloseReason::Planned, changes: &NO_CHANGES, opened_at: at, was_refused: false };
        Self {
            outcome: Outcome::Planned,
            headline: format!("{} ({}): {summary}", target.title(), inventory.region),
            cluster: target.cluster().map(Into::into),
            ..closing.begin(inventory, at, items)
        }
    }
}
