//! What `drain` answers: what it did, what is left, and the next step.

use itertools::Itertools;
use janitor_core::JSON_VERSION;
use janitor_core::model::ClusterNameBuf;
use janitor_core::report::{Item, Layout, Outcome, Status, list_items, paragraph, render_step};
use janitor_core::target::Target;
use janitor_core::text::{Command, NextStep, count};
use serde::Serialize;

use super::connection::Connection;
use super::fence::command_to_lift;
use super::hangs::Hangs;
use super::objects::{POLICY, POLICY_BINDING};
use super::plan::Plan;
use super::rounds::Rounds;
use crate::answer::{Answer, Exit};
use crate::failure::Failure;

#[derive(Debug, Serialize)]
pub struct Drained {
    pub(super) version: u32,
    pub outcome: Outcome,
    pub headline: String,
    pub cluster: ClusterNameBuf,
    pub account: String,
    pub region: String,
    /// Whether the fence is up, or may be.
    pub fenced: bool,
    pub items: Vec<Item>,
    /// The load balancers that no controller will delete.
    pub orphans: Vec<String>,
    pub next: Vec<NextStep>,
    /// The failure that ended the drain early, possibly after it had changed something.
    #[serde(skip)]
    pub(crate) failure: Option<Failure>,
    /// The drain got its permit.
    #[serde(skip)]
    pub(crate) was_begun: bool,
    /// How many of the last steps apply only when `drain` is run by itself. Under `guard` the destroy follows, and
    /// `guard` lifts the fence.
    #[serde(skip)]
    pub(super) own_steps: usize,
}

impl Drained {
    pub(super) fn new(Connection { context, cluster, .. }: &Connection<'_>) -> Self {
        let (cluster, account, region) = (cluster.name.clone(), context.account().into(), context.region.clone());
        let (headline, fenced, items, orphans, next, failure, was_begun, own_steps) = Default::default();
        Self {
            version: JSON_VERSION,
            outcome: Outcome::Resolved,
            headline,
            cluster,
            account,
            region,
            fenced,
            items,
            orphans,
            next,
            failure,
            was_begun,
            own_steps,
        }
    }

    pub(super) async fn of(rounds: &Rounds<'_>, was_begun: bool) -> Self {
        let Rounds { connection, view, plan, journal, hang_causes, .. } = rounds;
        let hangs = Hangs { connection, view };
        let mut items = [journal.made.clone(), plan.items.clone()].concat();
        if !plan.is_vetoed {
            for item in items.iter_mut().filter(|item| item.status == Status::Waiting && was_begun) {
                let object = plan.awaited.iter().find(|it| it.path() == item.id && it.json["kind"] == item.what);
                item.next = object.map(|object| hangs.step_for_slow(object));
            }
            items.extend(hang_causes.iter().cloned().chain(hangs.of_namespaces().await).chain(hangs.of_extensions()));
        }
        let mut drained = Self {
            fenced: view.of(POLICY_BINDING).next().is_some() || journal.made.iter().any(|it| it.code == "fenced"),
            items,
            orphans: plan.orphans.clone(),
            was_begun,
            ..Self::new(connection)
        };
        drained.conclude(plan.is_vetoed);
        drained.advise(&hangs, plan);
        for step in &mut drained.next {
            connection.context.flags.complete_step(step);
        }
        drained
    }

    fn with(&self, status: Status) -> usize {
        self.items.iter().filter(|it| it.status == status && !it.follows).count()
    }

    pub(super) fn heading(&self, words: &str) -> String {
        format!("cluster {} ({}): {words}", self.cluster, self.region)
    }

    fn conclude(&mut self, is_vetoed: bool) {
        let is_unfinished = self.with(Status::Waiting) + self.with(Status::WouldRemove) > 0;
        let (outcome, words) = match (self.was_begun, is_unfinished, self.with(Status::Kept) > 0) {
            _ if is_vetoed && self.with(Status::Removed) > 0 => (Outcome::Blocked, "a veto has stopped the drain"),
            _ if is_vetoed => (Outcome::Blocked, "the drain is refused"),
            (false, ..) => (Outcome::Planned, "plan only"),
            (true, true, _) => (Outcome::GaveUp, "stopped before it was drained"),
            (true, false, true) => (Outcome::Blocked, "not all is drained"),
            (true, false, false) => (Outcome::Resolved, "drained"),
        };
        let counts = [
            (Status::Removed, "object deleted", "objects deleted"),
            (Status::WouldRemove, "object to delete", "objects to delete"),
            (Status::Waiting, "thing to wait for", "things to wait for"),
            (Status::Kept, "thing needs you", "things need you"),
        ];
        let counts = counts
            .into_iter()
            .filter(|it| self.with(it.0) > 0)
            .map(|(status, one, many)| count(self.with(status), one, many));
        (self.outcome, self.headline) =
            (outcome, self.heading(&[words.to_owned()].into_iter().chain(counts).join(", ")));
    }

    fn advise(&mut self, hangs: &Hangs<'_>, plan: &Plan) {
        let fix = || Target::named_cluster(&self.cluster).command("fix", &self.region);
        let has_no_fence = !plan.is_vetoed && !hangs.view.versions.contains_key(&POLICY);
        let no_fence = "Before Kubernetes 1.30 there is no fence, so suspend whatever could put these objects back";
        let orphans = format!(
            "No controller will delete these load balancers: {}. `guard` clears them once the cluster is gone, and so does",
            self.orphans.join(", ")
        );
        let needed = format!(
            "The nodes of NodePool {} will outlive the cluster. Give `guard` --terminate-orphan-nodes, or afterwards run",
            plan.needed_pools.join(", ")
        );
        let remarks = [
            hangs.step_to_reach(&self.items),
            has_no_fence.then(|| NextStep::new(no_fence, None)),
            (!self.orphans.is_empty()).then(|| NextStep::new(orphans, fix())),
            (!plan.needed_pools.is_empty())
                .then(|| NextStep::new(needed, fix().map(|it| it.switch("terminate-orphan-nodes")))),
        ];

        let drain =
            || Some(Command::new("eks-janitor drain").flag("cluster", &self.cluster).flag("region", &self.region));
        let lift = Some(command_to_lift(&self.cluster, &self.region));
        let own_steps = [
            self.fenced.then(|| NextStep::new("The cluster is out of service, and fenced. If it is to stay", lift)),
            match self.outcome {
                Outcome::Resolved => Some(NextStep::new("Run the destroy now", None)),
                Outcome::Planned => Some(NextStep::new("To take the cluster out of service", drain())),
                _ if plan.is_vetoed => None,
                _ => Some(NextStep::new("Once what is named above has been dealt with", drain())),
            },
        ];
        self.own_steps = own_steps.iter().flatten().count();
        self.next = remarks.into_iter().chain(own_steps).flatten().collect();
    }

    pub(crate) fn drop_own_steps(&mut self) {
        self.next.truncate(self.next.len().saturating_sub(self.own_steps));
    }

    /// Whether this run has changed anything in the cluster, or may have.
    pub(crate) fn has_changed(&self) -> bool {
        self.items.iter().any(|item| matches!(item.status, Status::Removed | Status::Changed))
    }
}

impl Answer for Drained {
    fn text(&self, layout: Layout) -> String {
        let steps = self.next.iter().map(|it| render_step("", it, layout)).join("");
        [paragraph("", &self.headline, layout), list_items(&self.items, layout), steps]
            .iter()
            .filter(|it| !it.is_empty())
            .join("\n")
    }

    fn exit(&self) -> Result<Exit, Failure> {
        let is_left = [Status::WouldRemove, Status::Waiting, Status::Kept].into_iter().any(|it| self.with(it) > 0);
        self.failure.clone().map_or(Ok(Exit::in_the_way_if(is_left || self.outcome == Outcome::GaveUp)), Err)
    }
}
