//! The hourly patrol.

use janitor_core::report::Outcome;
use janitor_core::settings::Settings;
use janitor_sim::{Account, Deployment, Fault, World, hours, minutes};
use serde_json::json;

use crate::support::*;

#[test]
fn the_patrol_leaves_a_job_that_gave_up_alone() {
    let mut janitor = run(failed_on_lambda().0);
    let jobs = janitor.jobs();
    janitor.account().patrol();
    janitor.settle();
    assert_eq!((janitor.jobs(), janitor.reports().len()), (jobs, 1));
}

#[test]
fn after_a_lost_event_the_patrol_retries_for_ninety_minutes_and_removes_leaks_for_a_day() {
    for (age, are_gone) in [
        (minutes(85), [true, true]),
        (minutes(95), [true, false]),
        (hours(23), [true, false]),
        (hours(25), [false, false]),
    ] {
        let (mut aws, stack, leak) = failed_on_a_leak();
        aws.events.clear();
        aws.after(age, Account::patrol);
        let janitor = run(aws);
        assert_eq!([&leak, &stack].map(|id| !janitor.account().exists(id)), are_gone, "{age}");
    }
}

#[test]
fn a_patrol_that_fails_to_send_its_ticket_sends_it_when_it_is_delivered_again() {
    let (mut aws, stack, _) = failed_on_a_leak();
    aws.events.clear();
    aws.patrol();
    let mut janitor = Deployment::new(aws);
    janitor.world().fail_calls("sqs:SendMessage", 0..1, Fault::Throttled);
    janitor.settle();
    janitor.assert_gone(&stack);
}

#[test]
fn a_stack_whose_blocker_a_person_removed_is_resumed_by_a_request_and_not_by_the_patrol() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    aws.keep(&leak);
    aws.after(minutes(30), move |aws| aws.delete_interface(&leak).unwrap());
    aws.after(hours(1), Account::patrol);
    let mut janitor = run(aws);
    janitor.assert_changed([]);
    assert_eq!(janitor.report().outcome, Outcome::Blocked);

    janitor.account().request(json!({"stack": stack}));
    janitor.settle();
    janitor.assert_changed([&stack]);
}

#[test]
fn the_patrol_covers_every_region_and_the_work_is_done_there() {
    let mut far = Account::in_region("us-east-2");
    let net = far.network();
    far.leak(&net);
    let stack = far.stack("app").network(&net).id();
    far.fail_stack(&stack);
    far.events.clear();
    let world = World::new(Account::new());
    world.add_region(far);
    world.account().patrol();
    let mut janitor = Deployment::with(world, Settings::default());
    janitor.settle();
    assert!(!janitor.world().account_in("us-east-2").exists(&stack));
    assert_eq!(janitor.report().region, "us-east-2");
}
