//! The planner: a pure function from inventory, settings and time to verdicts.
//!
//! Only some of its modules can cause a change. `deletion` says what is being deleted, and `users` who uses a resource.
//! One of the `rules` may prove a thing dead. The `gate` then asks about vetoes, `intent` and bystanders, and lets it go.
//!
//! The others choose what to ask about, and can only leave things out. `scope` finds the resources that are stuck, and
//! `walk` follows the chain of blockers from there.

mod candidate;
mod deletion;
mod gate;
mod hindrance;
mod input;
mod intent;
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
pub use hindrance::Hindrance;
pub(crate) use hindrance::hangs;
pub use input::{Phase, PlanInput, Stuck};
pub use intent::{Asker, ChangeKind, Consent, GuardedRun, Intent, Naming};
pub use reasons::{KeepReason, Proof, Veto, WaitReason};
pub use retriable::RETRIABLE_TYPES;
pub(crate) use thing::Detail;
pub use thing::{Kind, Thing};
pub use traces::traces;
pub use verdict::{Finding, Plan, Verdict};

use self::deletion::Deletion;
use self::gate::Gate;
use crate::inventory::Inventory;
use crate::memory::Memory;
use crate::settings::Settings;
use crate::target::Target;

/// Judges `inventory` as of the time it was read. Whatever depends on a fact that it lacks is kept.
pub fn plan(inventory: &Inventory, input: PlanInput<'_>) -> Plan {
    let mut memory = input.memory.clone();
    memory.note_sightings(inventory);
    if let Target::DeletedCluster(record) = input.target {
        memory.note_cluster(record);
    }
    if input.intent.naming().is_some() && input.target.retriable().is_some() {
        // The command's own job starts from nothing, so it takes over what earlier jobs for its target have learnt.
        match inventory.records.earlier_jobs.get(&input.target.key(&inventory.region)) {
            Ok(Some(earlier)) => memory.take_over(earlier),
            Ok(None) => {}
            Err(_) => memory.handed_back_at = Some(inventory.read_at),
        }
    }
    let first = plan_with(inventory, PlanInput { memory: &memory, ..input });
    // A blocker that Kubernetes made can show intent, and a dead cluster that was met can widen the scope.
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

/// The plan of an operator's new job, with all that a person would want named.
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

/// Whether a command that failed on this target may be run again: nothing is in its way, no veto covers it, and no
/// bystander uses what its deletion takes.
pub fn is_ready_for_rerun(inventory: &Inventory, target: &Target, settings: &Settings) -> bool {
    let intent = &Intent::of_operator(Naming::ByName, inventory.read_at);
    let input = PlanInput { target, settings, memory: &Memory::default(), intent, thorough: true };
    // These two keep the janitor from retrying a stack, and are nothing to the tool that owns it.
    let is_only_against_retry = |finding: &Finding| {
        matches!(finding.verdict, Verdict::Keep(KeepReason::MayHoldData | KeepReason::RetriesSpent { .. }))
    };
    let is_clear = plan_with(inventory, input).findings.iter().all(is_only_against_retry);
    let has_no_bystander =
        |deletion: Deletion<'_>| Gate::new(inventory, input, &deletion).rerun_has_no_bystander().is_ok();
    Deletion::of(inventory, input).is_ok_and(has_no_bystander) && is_clear
}

/// Whether anybody has said that a live cluster, or one of its balancers, must stay. For `drain`.
pub fn veto_on(
    inventory: &Inventory,
    settings: &Settings,
    cluster: &str,
    balancer: Option<&crate::model::Balancer>,
) -> Option<(Thing, KeepReason)> {
    let intent = &Intent::of_operator(Naming::ByName, inventory.read_at);
    let target = &Target::named_cluster(cluster);
    let input = PlanInput { target, settings, memory: &Memory::default(), intent, thorough: true };
    let gate = Gate::new(inventory, input, &Deletion::Nothing);
    let (thing, judged) = match balancer {
        Some(balancer) => (Thing::balancer(balancer), gate.balancer_of_live_cluster(balancer)),
        None => (Thing::cluster(cluster), gate.deletion_of_cluster(cluster)),
    };
    match judged.err()? {
        objection::Objection::Veto(source, veto) => Some((Thing::shield(&source), veto.into())),
        objection::Objection::Keep(reason) => Some((thing, reason)),
        // What EC2 does not list yet may have a veto.
        objection::Objection::Wait(_) => Some((thing, KeepReason::NotRead)),
    }
}
