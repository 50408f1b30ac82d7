//! Large accounts, and those in which an organisation denies some reads.

use std::cell::Cell;

use futures::executor::block_on;
use janitor_core::intake::{Coverage, Handled, Intake};
use janitor_core::job::Dispatcher;
use janitor_core::model::resource_type::*;
use janitor_core::ports::Clock;
use janitor_sim::{ACCOUNT_ID, Account, Deployment, Fault, HOME_REGION, hours};

use crate::support::*;

#[test]
fn an_unreadable_stack_is_counted_and_ends_no_patrol() {
    let mut aws = Account::new();
    let net = aws.network();
    for (name, age) in [("a-old", 48), ("b-fresh", 0)] {
        let group = aws.group(&net, name).id();
        aws.leak(&net).in_group(&group);
        let stack = aws.stack(name).with("Group", GROUP, &group).id();
        aws.fail_stack(&stack);
        aws.wait(hours(age));
    }
    aws.events.clear();
    aws.patrol();
    let (patrol, janitor) = (aws.events.remove(0), Deployment::new(aws));
    janitor.world().fail("cloudformation:ListStackResources", Fault::Denied);
    let coverage =
        Coverage { account: ACCOUNT_ID.into(), regions: [HOME_REGION.into()].into(), own_role: String::new() };
    let jobs = Dispatcher { store: janitor.services(), queue: janitor.services(), clock: janitor.world() };
    let failures = Cell::new(0);
    let intake = Intake { stacks: janitor.world(), jobs, coverage: &coverage };
    let handled = block_on(intake.handle_with(&patrol, &|_| failures.set(failures.get() + 1)));
    assert!(matches!(handled, Ok(Handled::Passed(woken)) if woken.len() == 1 && woken[0].title() == "b-fresh"));
    assert_eq!(failures.get(), 1);
}

#[test]
fn throttled_calls_use_up_no_retries() {
    let (aws, stack, _) = failed_on_a_leak();
    let mut janitor = Deployment::new(aws);
    janitor.world().fail_calls("cloudformation:DeleteStack", 0..10, Fault::Throttled);
    janitor.settle();
    janitor.assert_gone(&stack);
    assert_eq!((janitor.report().counts.retried, janitor.jobs()[0].work.memory.retries), (1, 1));
}

#[test]
fn fifty_stacks_at_once_share_one_rate_budget() {
    let mut aws = Account::new();
    let net = aws.network();
    let mut stacks = Vec::new();
    for number in 0..50 {
        let group = aws.group(&net, &format!("nodes-{number}")).id();
        (0..30).for_each(|_| drop(aws.leak(&net).in_group(&group)));
        stacks.push(aws.stack(&format!("nodes-{number}")).with("Group", GROUP, &group).id());
    }
    stacks.iter().for_each(|stack| aws.delete_stack(stack).unwrap());
    let (began, janitor) = (aws.now(), run(aws));
    stacks.iter().for_each(|stack| janitor.assert_gone(stack));
    let throttled =
        janitor.world().changes().iter().filter(|it| it.error.as_ref().is_some_and(|it| it.is_throttling())).count();
    println!(
        "{throttled} throttled, {} calls to EC2, {} s",
        janitor.calls_of("ec2:"),
        (janitor.world().now() - began).num_seconds()
    );
    assert!(throttled < 100, "{throttled} calls were throttled");
}
