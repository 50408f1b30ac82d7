//! The planner: a pure function from inventory, settings and time to verdicts.
//!
//! `scope` finds what a job is about, and `walk` follows the chain of blockers from there. For each, one of the
//! `rules` may prove it dead. Only then does the `gate`, which knows every veto and demands an `intent`, let it go.

mod candidate;
mod gate;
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
mod verdict;
mod walk;

pub use candidate::Action;
pub use gate::{Removal, Retry, RetrySubject};
pub use input::{Phase, PlanInput, Stuck};
pub use intent::{Asker, ChangeKind, Consent, GuardedRun, Intent, Naming};
pub use reasons::{KeepReason, Proof, Veto, WaitReason};
pub use retriable::RETRIABLE_TYPES;
pub use rules::MAX_RETRIES;
pub(crate) use thing::Detail;
pub use thing::{Kind, Thing};
pub use traces::traces;
pub use verdict::{Finding, Plan, Verdict};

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
    let mut intent = input.intent.clone();
    if intent.naming().is_some() && matches!(input.target, Target::Stack { .. }) {
        let earlier = inventory.records.earlier_jobs.get(&input.target.key(&inventory.region));
        for it in earlier.iter().copied().flatten() {
            memory.blocked.extend(it.blocked.iter().cloned());
            memory.was_blocked_by_kubernetes |= it.was_blocked_by_kubernetes;
        }
        // To take up what another job has closed is to reopen that.
        intent.reopened_at = (earlier != Ok(&None)).then_some(intent.opened_at);
    }
    let input = PlanInput { intent: &intent, ..input };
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
    let mut scope = scope::Scope::of(inventory, input);
    let vacated = rules::RuleContext::new(inventory, input, &scope).vpcs_of_dead_target();
    scope.add_what_goes_with_cluster(inventory, input, &vacated);

    let rules = rules::RuleContext::new(inventory, input, &scope);
    let gate = gate::Gate::new(rules.owners, input.intent, &scope.on_behalf_of);
    walk::Walk { inventory, input, scope: &scope, rules: &rules, gate: &gate }.plan()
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
    let gate = gate::Gate::new(ownership::Ownership::new(inventory, input, None), intent, &[]);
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
