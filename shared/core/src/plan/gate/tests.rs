//! The walk never asks for a retry that it knows the gate would reject, so only these tests show that the gate does not
//! rely on the walk. Every other question is tested in `janitor-sim`'s `scenarios/gate`.

use chrono::TimeDelta;

use super::*;
use crate::memory::Memory;
use crate::plan::intent::{Asker, Intent};
use crate::settings::Settings;
use crate::target::Target;

const ID: &str = "arn:aws:cloudformation:eu-west-1:111122223333:stack/eksctl-shop-cluster/1";

/// A stack that has failed on its only resource.
struct Case {
    stack: Stack,
    kind: &'static str,
    memory: Memory,
    job_began_after: TimeDelta,
}

impl Default for Case {
    fn default() -> Self {
        let stack = Stack { id: ID.into(), name: name_of(ID).into(), status: DELETE_FAILED.into(), ..Stack::default() };
        Self { stack, kind: resource_type::GROUP, memory: Memory::default(), job_began_after: TimeDelta::zero() }
    }
}

impl Case {
    fn gets_retried(self) -> bool {
        let mut inventory = Inventory::default();
        let failed_at = inventory.read_at;
        let resource = StackResource {
            kind: self.kind.into(),
            status: DELETE_FAILED.into(),
            changed_at: Some(failed_at),
            ..StackResource::default()
        };
        inventory.read_at += self.job_began_after;
        inventory.subjects.stack.insert(ID.into(), Ok(Some(self.stack)));
        inventory.subjects.stack_resources.insert(ID.into(), Ok(vec![resource]));
        let (target, settings) = (Target::Stack { id: ID.into() }, Settings::default());
        let intent = &Intent::new(Asker::Janitor, inventory.read_at);
        let input = PlanInput { target: &target, settings: &settings, memory: &self.memory, intent, thorough: false };
        let deletion = Deletion::of(&inventory, input).unwrap();
        Gate::new(&inventory, input, &deletion).admit_retry().is_ok_and(|retry| retry.is_some())
    }
}

#[test]
fn a_stack_is_retried_only_if_it_has_failed_and_no_veto_covers_it() {
    let with = |stack| Case { stack, ..Case::default() };
    let failed = || Case::default().stack;
    assert!(Case::default().gets_retried());
    assert!(!with(Stack { status: "CREATE_COMPLETE".into(), ..failed() }).gets_retried());
    assert!(!with(Stack { status: DELETE_IN_PROGRESS.into(), ..failed() }).gets_retried());
    assert!(!with(Stack { protected: true, ..failed() }).gets_retried());
    assert!(!Case { kind: "AWS::S3::Bucket", ..Case::default() }.gets_retried());
}

#[test]
fn a_stack_is_retried_only_within_one_attempt() {
    let after = |minutes| Case { job_began_after: TimeDelta::minutes(minutes), ..Case::default() };
    assert!(after(90).gets_retried());
    assert!(!after(91).gets_retried());
    let handed_back = Memory { handed_back_at: Some(Inventory::default().read_at), ..Memory::default() };
    assert!(!Case { memory: handed_back, ..after(1) }.gets_retried());
    assert!(!Case { memory: Memory { retries: MAX_RETRIES, ..Memory::default() }, ..after(1) }.gets_retried());
}
