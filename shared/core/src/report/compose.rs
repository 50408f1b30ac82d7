//! Puts a job's journal and its last plan together.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::{Counts, Item, LeftVolume, Outcome, Report, Status};
use crate::Time;
use crate::error::CloudError;
use crate::inventory::Inventory;
use crate::job::FORMAT_VERSION;
use crate::journal::{CallResult, Page};
use crate::makers::{self, Owner};
use crate::plan::{Kind, NextStep, Phase, Plan, Proof, Refusal, Tree, Verdict};
use crate::target::Target;
use crate::text::{Command, count};

/// How a job came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Settled,
    Planned,
    GaveUp,
    Stopped,
    /// The target was not there at the first look.
    NotFound,
}

/// What a report needs beside the last plan.
#[derive(Clone, Copy)]
pub struct Closing<'a> {
    pub target: &'a Target,
    pub how: How,
    /// The journal since the last notice.
    pub pages: &'a [Page],
    pub opened_at: Time,
    /// Somebody's own delete call for the target was refused.
    pub was_refused: bool,
}

impl<'a> Closing<'a> {
    /// For a plan that is only shown.
    pub fn of_plan(target: &'a Target, plan: &Plan, at: Time) -> Self {
        let how = if plan.phase == Phase::Finished { How::NotFound } else { How::Planned };
        Self { target, how, pages: &[], opened_at: at, was_refused: false }
    }

    /// Asks `inventory` for a few more facts, so call it through [`crate::observe::Observer::observe`].
    pub fn report(&self, plan: &Plan, inventory: &Inventory) -> Report {
        let region = &inventory.region;
        let mut found = plan.findings.iter().map(|finding| Item::found(finding, self.target, region)).collect_vec();
        if self.how == How::GaveUp {
            found
                .iter_mut()
                .filter(|item| item.status == Status::WouldRemove)
                .for_each(|item| item.status = Status::Waiting);
        }
        if self.how == How::Stopped {
            found.iter_mut().filter(|item| item.status == Status::Waiting).for_each(|item| item.next = None);
        }
        let mut report = self.begin(region, inventory.read_at, found);
        report.stuck = plan.stuck.iter().cloned().chain(report.stuck).unique_by(|it| it.id.clone()).collect();
        report.volumes = self.volumes(&report, inventory);
        report.counts.volumes = report.volumes.len();
        let (outcome, summary) = self.summarise(plan, &report);
        report.outcome = outcome;
        report.headline = format!("{} ({region}): {summary}", self.target.title());
        report.next =
            self.next_steps(plan, &report).into_iter().chain(self.eksctl_stopped(plan, &report, inventory)).collect();
        report
    }

    pub(crate) fn blind_report(&self, region: &str, at: Time, error: &CloudError) -> Report {
        let headline = format!("{} ({region}): gave up, the account could not be read", self.target.title());
        let next =
            vec![NextStep::new(format!("The last error: {error}. Once that is over"), self.target.fix_command(region))];
        Report { headline, next, ..self.begin(region, at, Vec::new()) }
    }

    fn begin(&self, region: &str, at: Time, found: Vec<Item>) -> Report {
        let items = self.changes(&found).into_iter().chain(found).collect_vec();
        // What was removed a moment ago may still be listed, or be shutting down.
        let removed: BTreeSet<String> =
            items.iter().filter(|it| it.status == Status::Removed).map(|it| it.id.clone()).collect();
        let items =
            items.into_iter().filter(|it| it.status != Status::WouldRemove || !removed.contains(&it.id)).collect_vec();
        let with = |status| items.iter().filter(|item| item.status == status).count();
        let counts = Counts {
            removed: with(Status::Removed),
            retried: with(Status::Retried),
            would_remove: with(Status::WouldRemove),
            waiting: with(Status::Waiting),
            kept: with(Status::Kept),
            volumes: 0,
        };
        Report {
            version: FORMAT_VERSION,
            outcome: Outcome::GaveUp,
            headline: String::new(),
            target: self.target.clone(),
            region: region.into(),
            opened_at: self.opened_at,
            finished_at: at,
            counts,
            stuck: self.pages.iter().flat_map(|page| page.stuck.clone()).unique_by(|it| it.id.clone()).collect(),
            items,
            volumes: Vec::new(),
            next: Vec::new(),
            omitted: Vec::new(),
        }
    }

    /// Each changed thing once, and each retry. A call with no answer on record counts if its subject is gone.
    fn changes(&self, found: &[Item]) -> Vec<Item> {
        let still_there: BTreeSet<&str> =
            found.iter().filter(|it| it.code != "node-ending").map(|it| it.id.as_str()).collect();
        let (mut changes, mut positions) = (Vec::<Item>::new(), HashMap::<_, usize>::new());
        for entry in self.pages.iter().flat_map(|page| &page.entries) {
            let mut item = entry.item.clone();
            let is_retry = item.status == Status::Retried;
            match entry.result {
                CallResult::Done => {}
                CallResult::Unconfirmed if is_retry || !still_there.contains(item.id.as_str()) => {
                    item.reason.push_str(" (AWS's answer is not on record)");
                }
                CallResult::Unconfirmed | CallResult::Refused(_) | CallResult::NotMade => continue,
            }
            match positions.get(&(item.kind, &entry.item.id)) {
                // The first entry says what it was, and so which instance it was taken from.
                Some(&position) if !is_retry => {
                    changes[position] = Item { what: changes[position].what.clone(), ..item }
                }
                _ => {
                    positions.insert((item.kind, &entry.item.id), changes.len());
                    changes.push(item);
                }
            }
        }
        changes
    }

    fn summarise(&self, plan: &Plan, report: &Report) -> (Outcome, String) {
        let Counts { removed, retried, would_remove, waiting, kept, .. } = report.counts;
        let things = |n| count(n, "thing", "things");
        let is_cluster = matches!(self.target, Target::DeletedCluster(_) | Target::Cluster { .. });
        let (outcome, state) = match (self.how, &plan.phase) {
            (_, Phase::NoDeletion(cause)) if report.items.is_empty() => {
                return (Outcome::Refused, format!("refused, {cause}"));
            }
            (How::NotFound, _) if matches!(self.target, Target::Stack { .. }) => (Outcome::Resolved, "already deleted"),
            (How::NotFound, _) => return (Outcome::Refused, "refused, it does not exist in this region".into()),
            (How::Stopped, _) if removed + retried == 0 => (Outcome::Planned, "stopped before any change"),
            (How::Stopped, _) => (Outcome::GaveUp, "stopped"),
            (How::Planned, _) if plan.findings.is_empty() && plan.retry.is_some() => {
                (Outcome::Planned, "ready to be retried")
            }
            (How::Planned, _) if plan.findings.is_empty() => (Outcome::Planned, "nothing is in the way"),
            (How::Planned, _) => (Outcome::Planned, "plan only"),
            (How::GaveUp, _) if waiting > 0 || kept == 0 => {
                (Outcome::GaveUp, "gave up after two hours without progress")
            }
            _ if kept > 0 && is_cluster => (Outcome::Blocked, "not all cleared"),
            _ if kept > 0 => (Outcome::Blocked, "still blocked"),
            (_, Phase::Finished) => (Outcome::Resolved, "deleted"),
            (_, Phase::NoDeletion(_)) => (Outcome::Resolved, "its deletion was called off"),
            _ if is_cluster => (Outcome::Resolved, "nothing is left in the way"),
            _ => (Outcome::Resolved, "nothing is in the way"),
        };
        // Everything of one live cluster, or of one database, is one thing for a person to settle.
        let causes = report.items.iter().filter(|it| it.status == Status::Kept && !it.follows);
        let needs = causes.unique_by(|it| (&it.reason, it.next.as_ref().map(|next| &next.command))).count();
        let details = [
            (removed, format!("{} removed", things(removed))),
            (retried, count(retried, "retry", "retries")),
            (would_remove, format!("{} to remove", things(would_remove))),
            (waiting, format!("{} to wait for", things(waiting))),
            (needs, count(needs, "thing needs you", "things need you")),
        ];
        let details = details.into_iter().filter(|(n, _)| *n > 0).map(|(_, text)| text);
        (outcome, [state.to_owned()].into_iter().chain(details).join(", "))
    }

    fn next_steps(&self, plan: &Plan, report: &Report) -> Vec<NextStep> {
        let fix = || self.target.fix_command(&report.region);
        let subject = match self.target {
            Target::Stack { .. } => Some("stack"),
            Target::Nodegroup { .. } => Some("nodegroup"),
            _ => None,
        };
        let mut steps = Vec::new();
        let mut say = |advice: String, command| steps.push(NextStep::new(advice, command));
        match (report.outcome, subject) {
            (Outcome::Planned, _) => {
                let retry = match subject {
                    Some(subject) if plan.retry_follows => {
                        format!(" The {subject} would be retried once its way is clear.")
                    }
                    Some(subject) if plan.phase == Phase::Running => format!(" The {subject} is still being deleted."),
                    Some(subject) => format!(" The {subject} would not be retried."),
                    None => String::new(),
                };
                match fix().filter(|_| plan.acts()) {
                    Some(fix) => say(format!("Nothing was changed.{retry} To do it"), Some(fix)),
                    None => say(format!("Nothing was changed.{retry}").trim_end_matches('.').into(), None),
                }
            }
            (Outcome::GaveUp, _) if self.how == How::Stopped && report.counts.kept == 0 => {
                say("To go on".into(), fix())
            }
            (Outcome::GaveUp, _) if plan.phase == Phase::Running && plan.findings.is_empty() => {
                say("Its deletion is still running, and nothing was found in its way".into(), None);
            }
            (Outcome::Blocked | Outcome::GaveUp, _) => {
                let again = if report.counts.retried > 0 { " again" } else { "" };
                let retry =
                    subject.map(|subject| format!("The {subject} was not retried{again}. ")).unwrap_or_default();
                match (fix(), self.target) {
                    (Some(fix), _) => say(format!("{retry}Once that is dealt with"), Some(fix)),
                    (None, Target::Nodegroup { id, .. }) => {
                        let delete = Command::aws("eks delete-nodegroup", &report.region);
                        let delete = delete.flag("cluster-name", &id.cluster).flag("nodegroup-name", &id.name);
                        say(format!("{retry}Once that is dealt with"), Some(delete));
                    }
                    (None, _) => say("Once that is dealt with, run the destroy again".into(), None),
                }
            }
            (Outcome::Resolved, _) if self.was_refused && plan.phase == Phase::Stopped => {
                say(format!("{} is free and still exists: run the destroy again", self.target.title()), None);
            }
            (Outcome::Resolved | Outcome::Refused, _) => {}
        }
        steps
    }

    /// eksctl exits at a failed nodegroup stack. From here that looks the same as deleting one nodegroup.
    fn eksctl_stopped(&self, plan: &Plan, report: &Report, inventory: &Inventory) -> Option<NextStep> {
        let Target::Stack { id } = self.target else { return None };
        let tags = &inventory.subjects.stack.get(id).ok()?.as_ref()?.tags;
        let has_failed = plan.memory.retries > 0 || plan.phase == Phase::Stopped;
        // Where somebody has said no to one nodegroup, deleting the whole cluster is bad advice.
        let is_vetoed = plan.findings.iter().any(|it| {
            it.thing.kind == Kind::Stack
                && matches!(
                    it.verdict,
                    Verdict::Keep(Refusal::KeepTag | Refusal::Protected | Refusal::NotAuthorised { .. })
                )
        });
        let name =
            makers::eksctl_cluster(tags).filter(|_| has_failed && !is_vetoed && makers::is_eksctl_nodegroup(tags))?;
        inventory.cluster(name).ok()?.filter(|cluster| !cluster.is_ending())?;
        let advice = format!(
            "eksctl stopped at this stack, so cluster {name} is still up and billed. If all of it was meant to go"
        );
        Some(NextStep::new(
            advice,
            Some(Command::new("eksctl delete cluster").flag("name", name).flag("region", &report.region)),
        ))
    }

    fn volumes(&self, report: &Report, inventory: &Inventory) -> Vec<LeftVolume> {
        let proven =
            report.items.iter().filter(|it| it.code == Proof::CLUSTER_DEAD).filter_map(|it| it.cluster.as_deref());
        let mut names: BTreeSet<&str> = proven.collect();
        match self.target {
            Target::DeletedCluster(it) => names.extend([it.name.as_str()]),
            Target::Cluster { name, .. } => names.extend([name.as_str()]),
            Target::Stack { id } => {
                let stack = inventory.subjects.stack.get(id).ok().and_then(Option::as_ref);
                let clusters =
                    stack.and_then(|stack| Tree::read(inventory, stack).ok()?.deleted_clusters(inventory).ok());
                names.extend(clusters.into_iter().flatten());
            }
            _ => {}
        }
        let volumes = names.into_iter().flat_map(|name| {
            let listed = inventory.subjects.volumes_of.get(name).into_iter().flatten();
            // A volume is in no VPC, so if the name lives again anywhere, it may be the new cluster's.
            let left = listed.filter(move |it| {
                !it.attached && Owner::of(&it.tags).mentions(name) && inventory.cluster(name) == Ok(None)
            });
            left.map(move |it| LeftVolume {
                id: it.id.clone(),
                cluster: name.into(),
                size_gib: it.size_gib,
                claim: makers::volume_claim(&it.tags).map(str::to_owned),
            })
        });
        volumes.collect()
    }
}
