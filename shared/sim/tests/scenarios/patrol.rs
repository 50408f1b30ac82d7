//! The hourly patrol.

use janitor_core::ports::Clock;
use janitor_core::report::Outcome;
use janitor_core::settings::Settings;
use janitor_sim::{Account, Deployment, Fault, World, hours, minutes};

use crate::support::*;

#[test]
fn the_patrol_does_not_restart_the_two_hours() {
    let mut janitor = run(failed_on_lambda().0);
    let patrolled_at = janitor.world().now();
    janitor.account().patrol();
    janitor.settle();
    assert!(janitor.jobs()[0].opened_at > patrolled_at && janitor.world().now() < patrolled_at + minutes(1));
    assert_eq!(janitor.reports().len(), 1);
}

#[test]
fn the_patrol_makes_good_a_lost_event_for_a_day() {
    for (age, is_helped) in [(hours(23), true), (hours(25), false)] {
        let (mut aws, stack, _) = failed_on_a_leak();
        aws.events.clear();
        aws.after(age, Account::patrol);
        assert_eq!(!run(aws).account().exists(&stack), is_helped);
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
fn the_patrol_resumes_a_stack_whose_blocker_a_person_removed() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    aws.keep(&leak);
    aws.after(minutes(30), move |aws| aws.delete_interface(&leak).unwrap());
    aws.after(hours(1), Account::patrol);
    let janitor = run(aws);
    janitor.assert_changed([&stack]);
    assert_eq!(
        janitor.reports().iter().map(|it| it.outcome).collect::<Vec<_>>(),
        [Outcome::Blocked, Outcome::Resolved]
    );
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
