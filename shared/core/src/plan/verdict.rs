//! What the planner answers.

use std::collections::{BTreeSet, HashMap};

use super::candidate::Action;
use super::gate::{Removal, Retry};
use super::input::{Phase, Stuck};
use super::intent::ChangeKind;
use super::kind::Kind;
use super::reasons::{KeepReason, WaitReason};
use super::thing::Thing;
use crate::memory::Memory;
use crate::settings::Settings;
use crate::target::{JobKey, Target};
use crate::watch::Watch;

/// The longest line of causes is a rule, a group, a target group and two load balancers.
const MAX_CAUSES: usize = 8;

/// What is to become of one thing.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Remove(Removal),
    Wait(WaitReason),
    Keep(KeepReason),
}

impl Verdict {
    /// Whether the thing is to be removed, either now or as soon as the things before it have gone.
    pub fn leads_to_removal(&self) -> bool {
        match self {
            Self::Remove(_) => true,
            Self::Wait(reason) => reason.leads_to_removal(),
            Self::Keep(_) => false,
        }
    }
}

/// A thing that is in the way, with its verdict.
#[derive(Clone, Debug)]
pub struct Finding {
    pub thing: Thing,
    pub verdict: Verdict,
    /// The id of the [`Stuck`] resource under which the thing was found. `None` if the thing only prevents the retry.
    pub under: Option<String>,
    /// The ids of all that the thing holds directly. The first is its parent in the chain.
    pub holds: Vec<String>,
}

impl Finding {
    fn keep_reason(&self) -> Option<&KeepReason> {
        if let Verdict::Keep(reason) = &self.verdict { Some(reason) } else { None }
    }

    /// The kinds of change that an operator agrees to by accepting this finding. Detaching an ENI includes deleting it
    /// afterwards.
    pub fn changes(&self) -> Vec<ChangeKind> {
        let removal = ChangeKind::Remove(self.thing.kind);
        let is_attached = self.thing.is_detached_interface() == Some(false);
        match &self.verdict {
            Verdict::Remove(it) if matches!(it.action(), Action::DetachInterface { .. }) => {
                vec![ChangeKind::Detach, removal]
            }
            Verdict::Wait(WaitReason::NeedsYes(_)) if is_attached => vec![ChangeKind::Detach, removal],
            Verdict::Wait(WaitReason::RetryNeedsYes) => vec![ChangeKind::Retry],
            verdict if verdict.leads_to_removal() => vec![removal],
            _ => Vec::new(),
        }
    }
}

/// The verdicts of one look. A dry run is the same plan, not applied.
#[derive(Clone, Debug)]
#[must_use]
pub struct Plan {
    pub phase: Phase,
    pub stuck: Vec<Stuck>,
    pub findings: Vec<Finding>,
    /// The retry to make now. There is one only if there are no findings.
    pub retry: Option<Retry>,
    /// No finding is kept, and a retry is due once they have all gone.
    pub retry_follows: bool,
    /// The working clusters and nodegroups that such a retry would delete.
    pub retry_deletes: Vec<String>,
    /// When the stack or nodegroup failed to delete. The job records this when it closes, which ends that attempt.
    pub(crate) failed_at: Option<crate::Time>,
    pub watch: Watch,
    /// Other jobs that should be woken, because they have a removal to make that this job waits for.
    pub nudge: BTreeSet<JobKey>,
    /// The memory that the planner was given, with what this look adds to it.
    pub memory: Memory,
    /// Nothing is in the way, and only the settings prevent a retry.
    pub(crate) retry_is_off: bool,
    /// The settings with which the command would reach the same verdicts. Printed commands get their flags from these.
    pub(crate) as_command: Settings,
    /// An operator asked for the plan, with their own credentials.
    pub(crate) is_from_operator: bool,
}

impl Plan {
    pub fn removals(&self) -> impl Iterator<Item = (&Finding, &Removal)> {
        self.findings.iter().filter_map(|finding| match &finding.verdict {
            Verdict::Remove(removal) => Some((finding, removal)),
            Verdict::Wait(_) | Verdict::Keep(_) => None,
        })
    }

    /// All that a job would change sooner or later: the ids of the things to remove, and the retry of `target` in
    /// words.
    pub fn changes(&self, target: &Target) -> BTreeSet<String> {
        let retry = (self.retry.is_some() || self.retry_follows).then(|| format!("the retry of {}", target.title()));
        let removed = self.findings.iter().filter(|finding| finding.verdict.leads_to_removal());
        removed.map(|finding| finding.thing.id.clone()).chain(retry).collect()
    }

    /// For each finding that is kept only because another is, the finding at the head of that line of causes.
    pub(crate) fn first_causes(&self) -> Vec<Option<&Finding>> {
        let kept = self.findings.iter().filter(|finding| finding.keep_reason().is_some());
        let by_id: HashMap<_, _> = kept.map(|finding| (finding.thing.short_id(), finding)).collect();
        let cause_of = |finding: &&Finding| by_id.get(finding.keep_reason()?.cause()?).copied();
        let has_own_reason = |finding: &&Finding| finding.keep_reason().is_some_and(|it| !it.follows_from_another());
        // Two load balancers can each be kept for the other, so the search is limited.
        let causes = |finding| std::iter::successors(cause_of(&finding), cause_of).take(MAX_CAUSES);
        self.findings.iter().map(|finding| causes(finding).find(has_own_reason)).collect()
    }

    pub fn has_waits(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding.verdict, Verdict::Wait(_)))
    }

    pub fn has_keeps(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding.verdict, Verdict::Keep(_)))
    }

    /// Whether applying the plan would change the account.
    pub fn acts(&self) -> bool {
        self.retry.is_some() || self.removals().next().is_some()
    }

    /// Whether waiting is pointless: something is kept, so the deletion cannot succeed, and no wait could end in a
    /// removal.
    pub fn waits_in_vain(&self) -> bool {
        let may_yet_go = |finding: &Finding| match &finding.verdict {
            Verdict::Wait(
                WaitReason::ClusterBusy { .. } | WaitReason::NodeEnding(_) | WaitReason::NodegroupBusy { .. },
            ) => !matches!(finding.thing.kind, Kind::Cluster | Kind::Nodegroup),
            Verdict::Wait(WaitReason::TooYoung { .. } | WaitReason::Detaching | WaitReason::LaterBatch) => true,
            verdict => verdict.leads_to_removal(),
        };
        self.has_keeps() && !self.findings.iter().any(may_yet_go)
    }

    /// Turns every planned change into a keep. The engine does this when AWS is so slow that the evidence is never
    /// fresh enough to act on.
    pub(crate) fn keep_as_too_slow(&mut self) {
        for finding in self.findings.iter_mut().filter(|it| it.verdict.leads_to_removal()) {
            finding.verdict = Verdict::Keep(KeepReason::TooSlow);
        }
        if let Some(retry) = self.retry.take() {
            let (thing, verdict) = (retry.thing().clone(), Verdict::Keep(KeepReason::TooSlow));
            self.findings.push(Finding { thing, verdict, under: None, holds: Vec::new() });
        }
    }
}
