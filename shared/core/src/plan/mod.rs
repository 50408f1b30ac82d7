//! The planner: a pure function from inventory, settings and time to verdicts. `docs/architecture.md` has a glossary of
//! its words.
//!
//! Only some of its modules can cause a change. `deletion` says what is being deleted, and `users` who uses a resource.
//! One of the `rules` may prove a thing dead. The `gate` then asks about vetoes, `intent` and bystanders, and only the
//! gate can allow the change.
//!
//! The other modules choose which things to ask about, so a mistake there can only leave something out. `scope` finds
//! the resources that are stuck, and `walk` follows the chain of blockers from each.

mod candidate;
mod deletion;
mod gate;
mod hang;
mod hindrance;
mod input;
mod intent;
mod kind;
mod objection;
mod ownership;
mod reasons;
mod retriable;
mod rules;
mod scope;
mod thing;
mod traces;
mod users;
mod verdict;
mod walk;

pub use candidate::Action;
pub use gate::{MAX_RETRIES, Removal, Retry, RetrySubject};
pub(crate) use hang::hangs;
pub use hindrance::Hindrance;
pub use input::{Phase, PlanInput, Stuck};
pub use intent::{Asker, ChangeKind, Consent, GuardedRun, Intent, Naming};
pub use kind::Kind;
pub use reasons::{KeepReason, Proof, Veto, WaitReason};
pub use retriable::RETRIABLE_TYPES;
pub(crate) use thing::Detail;
pub use thing::Thing;
pub use traces::traces;
pub use verdict::{Finding, Plan, Verdict};

use self::deletion::Deletion;
use self::gate::Gate;
use crate::inventory::Inventory;
use crate::memory::Memory;
use crate::model::ClusterName;
use crate::settings::Settings;
use crate::target::Target;

/// Judges `inventory` as of the time it was read. A thing is kept if its verdict depends on a fact that the inventory
/// lacks.
pub fn plan(inventory: &Inventory, input: PlanInput<'_>) -> Plan {
    let mut memory = input.memory.clone();
    memory.note_sightings(inventory);
    if let Target::DeletedCluster(record) = input.target {
        memory.note_cluster(record);
    }
    if input.intent.naming().is_some() && input.target.retriable().is_some() {
        // A job of the command starts with an empty memory, so it takes over what earlier jobs for the same target have
        // learnt.
        match inventory.records.earlier_jobs.get(&input.target.key(&inventory.region)) {
            Ok(Some(earlier)) => memory.take_over(earlier),
            Ok(None) => {}
            Err(_) => memory.handed_back_at = Some(inventory.read_at),
        }
    }
    let first = plan_with(inventory, PlanInput { memory: &memory, ..input });
    // The first plan may learn something that changes the answer. A blocker that Kubernetes made ties a stack to EKS,
    // and a newly found dead cluster widens the scope. In those cases the plan is made once more.
    let learnt = &first.memory;
    let may_differ = match input.target {
        Target::Stack { .. } => {
            learnt.was_blocked_by_kubernetes != memory.was_blocked_by_kubernetes && first.has_keeps()
        }
        Target::Resources { .. } => learnt.dead_clusters != memory.dead_clusters,
        _ => false,
    };
    if may_differ { plan_with(inventory, PlanInput { memory: learnt, ..input }) } else { first }
}

/// The plan that a new job of an operator would begin with, including every blocker that a person would want named.
pub fn fresh_plan(inventory: &Inventory, target: &Target, settings: &Settings, naming: Naming) -> Plan {
    let intent = &Intent::of_operator(naming, inventory.read_at);
    plan(inventory, PlanInput { target, settings, memory: &Memory::default(), intent, thorough: true })
}

fn plan_with(inventory: &Inventory, input: PlanInput<'_>) -> Plan {
    let found = Deletion::of(inventory, input);
    let gate = Gate::new(inventory, input, found.as_ref().unwrap_or(&Deletion::Nothing));
    let scope = scope::Scope::of(inventory, input, &gate, found.as_ref().err());
    walk::Walk { inventory, input, scope: &scope, rules: &gate.rules, gate: &gate }.plan()
}

/// Whether a command that failed on this target may be run again: nothing is in the target's way, no veto covers the
/// target, and no bystander uses what its deletion takes.
pub fn is_ready_for_rerun(inventory: &Inventory, target: &Target, settings: &Settings) -> bool {
    let intent = &Intent::of_operator(Naming::ByName, inventory.read_at);
    let input = PlanInput { target, settings, memory: &Memory::default(), intent, thorough: true };
    // These two reasons only stop the janitor's own retry. They do not apply to the tool that owns the stack.
    let is_only_against_retry = |finding: &Finding| {
        matches!(finding.verdict, Verdict::Keep(KeepReason::MayContainData | KeepReason::RetriesSpent { .. }))
    };
    let is_clear = plan_with(inventory, input).findings.iter().all(is_only_against_retry);
    let has_no_bystander =
        |deletion: Deletion<'_>| Gate::new(inventory, input, &deletion).rerun_has_no_bystander().is_ok();
    Deletion::of(inventory, input).is_ok_and(has_no_bystander) && is_clear
}

/// Returns the veto on a live cluster, or on one of its load balancers, with the thing that carries the veto. `drain`
/// asks this before it deletes anything.
pub fn veto_on(
    inventory: &Inventory,
    settings: &Settings,
    cluster: &ClusterName,
    balancer: Option<&crate::model::Balancer>,
) -> Option<(Thing, KeepReason)> {
    let intent = &Intent::of_operator(Naming::ByName, inventory.read_at);
    let target = &Target::named_cluster(cluster);
    let input = PlanInput { target, settings, memory: &Memory::default(), intent, thorough: true };
    let gate = Gate::new(inventory, input, &Deletion::Nothing);
    let (thing, judged) = match balancer {
        Some(balancer) => (Thing::balancer(balancer), gate.no_veto_on_live_balancer(balancer)),
        None => (Thing::cluster(cluster), gate.no_veto_on_deleting_cluster(cluster)),
    };
    match judged.err()? {
        objection::Objection::Veto(source, veto) => Some((Thing::veto_source(&source), veto.into())),
        objection::Objection::Keep(reason) => Some((thing, reason)),
        // The gate waits for a resource that EC2 does not list yet. That resource may carry a veto, so the answer is to
        // keep.
        objection::Objection::Wait(_) => Some((thing, KeepReason::NotRead)),
    }
}
