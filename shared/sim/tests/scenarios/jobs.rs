//! One job per target: storms, overlap, crashes, patience, and runs that change nothing.

use futures::executor::block_on;
use janitor_core::job::journal::CallResult;
use janitor_core::job::record::JobMessage;
use janitor_core::model::resource_type::STACK;
use janitor_core::ports::Queue;
use janitor_core::report::{Outcome, Status};
use janitor_core::settings::{Mode, Settings};
use janitor_core::target::Target;
use janitor_sim::{Account, Caller, Chaos, Deployment, Fault, hours, minutes, seconds};
use serde_json::json;

use crate::support::*;

#[test]
fn a_storm_of_events_is_one_job_and_one_notice() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    for second in 0..60 {
        let copies = vec![aws.events[0].clone(); 3];
        aws.after(seconds(second), move |aws| aws.events.extend(copies));
    }
    let janitor = run(aws);
    janitor.assert_changed([&leak, &stack]);
    assert_eq!((janitor.jobs().len(), janitor.report().counts.removed), (1, 1));
}

#[test]
fn the_same_findings_are_not_sent_twice_unless_somebody_asks() {
    let (mut aws, _, leak) = failed_on_a_leak();
    aws.keep(&leak);
    let failure = aws.events[0].clone();
    aws.after(minutes(10), move |aws| aws.events.push(failure));
    aws.after(hours(1), Account::patrol);
    let mut janitor = run(aws);
    assert_eq!(janitor.report().outcome, Outcome::Blocked);
    let request = janitor.account().request(json!({"stack": "app"}));
    janitor.account().after(minutes(10), move |aws| aws.events.push(request));
    janitor.settle();
    assert_eq!(janitor.reports().len(), 2);
}

#[test]
fn a_stale_ticket_is_dropped_without_a_look() {
    let mut janitor = Deployment::new(failed_on_lambda().0);
    janitor.run_for(seconds(35));
    let job = janitor.jobs().remove(0);
    block_on(janitor.services().send(&JobMessage::new(&job.key, job.generation - 1), seconds(0))).unwrap();
    let calls = janitor.world().calls().len();
    janitor.run_for(seconds(1));
    let made: Vec<_> = janitor.world().calls()[calls..].iter().map(|call| call.action).collect();
    assert_eq!(made, ["dynamodb:GetItem"]);
}

#[test]
fn an_event_wakes_a_waiting_job_at_once() {
    let (aws, interface) = failed_on_lambda();
    let failure = aws.events[0].clone();
    let mut janitor = Deployment::new(aws);
    janitor.run_for(minutes(30));
    janitor.account().has.interfaces.remove(&interface);
    janitor.account().events.push(failure);
    janitor.run_for(seconds(3));
    assert_eq!(janitor.calls_of("cloudformation:DeleteStack"), 1);
}

#[test]
fn a_clusters_things_are_removed_and_reported_by_its_own_job_alone() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let ingress = aws.ingress(&shop.network, "shop", "web");
    aws.delete_stack(&shop.stack).unwrap();
    let janitor = run(aws);
    janitor.assert_changed([&ingress.balancer, &ingress.targets, &ingress.group]);
    janitor.assert_gone(&shop.stack);
    assert!(matches!(janitor.report().target, Target::DeletedCluster(_)));
}

#[test]
fn a_job_that_another_nudges_survives_a_failure_of_the_nudge() {
    for failed_send in 0..40 {
        let mut aws = Account::new();
        let net = aws.network();
        aws.cluster(&net, "shop");
        let node = aws.node(&net, "shop", &[]).id();
        aws.future_leak(&net, &node).of_cluster("shop");
        let elsewhere = aws.subnet(&net.vpc);
        let ingress = aws.ingress(&elsewhere, "shop", "web");
        aws.delete_cluster("shop", Caller::User).unwrap();
        aws.after(seconds(30), move |aws| aws.shut_down(&node));
        aws.after(minutes(2), move |aws| drop(aws.request(json!({"subnet": net.subnet}))));
        // The CNI's own sweep takes the leak, so the other job has no reason to nudge again.
        aws.after(minutes(3), |aws| aws.has.interfaces.retain(|_, it| !it.is_detached()));
        let mut janitor = Deployment::new(aws);
        janitor.world().fail_calls("sqs:SendMessage", failed_send..failed_send + 1, Fault::KilledBefore);
        janitor.settle();
        assert!(!janitor.account().exists(&ingress.balancer), "its job was lost when send {failed_send} failed");
    }
}

#[test]
fn a_job_survives_a_failed_wake_whose_event_is_out_of_date_when_it_comes_again() {
    for failed_send in 0..6 {
        let (mut aws, net, nested) = vpc_stack();
        let leak = aws.leak(&net).id();
        let root = aws.stack("platform").with("Network", STACK, &nested).id();
        aws.delete_stack(&root).unwrap();
        let mut janitor = Deployment::new(aws);
        janitor.world().fail_calls("sqs:SendMessage", failed_send..failed_send + 1, Fault::Throttled);
        janitor.settle();
        assert!(janitor.jobs().iter().all(|job| !job.open), "the job was lost when send {failed_send} failed");
        janitor.assert_removed(&leak, "node-terminated");
    }
}

#[test]
fn two_jobs_that_want_the_same_leak_both_finish() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    let subnet = aws.has.interfaces[&leak].subnet.clone();
    aws.request(json!({"subnet": subnet}));
    let janitor = run(aws);
    janitor.assert_gone(&stack);
    assert_eq!(janitor.reports().iter().map(|it| it.outcome).collect::<Vec<_>>(), [Outcome::Resolved; 2]);
}

#[test]
fn a_killed_functions_lease_keeps_others_out_until_it_ends() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    let (failure, began) = (aws.events[0].clone(), aws.now());
    aws.after(seconds(10), move |aws| aws.events.push(failure));
    let mut janitor = Deployment::new(aws);
    janitor.world().fail_calls("ec2:DescribeInstances", 0..1, Fault::KilledBefore);
    janitor.settle();
    janitor.assert_changed([&leak, &stack]);
    assert!((janitor_sim::SWEEPER_TIMEOUT..minutes(2)).contains(&(janitor.world().changes()[0].at - began)));
}

#[test]
fn the_tickets_of_a_job_that_kills_every_function_end_as_dead_letters() {
    for seed in 0..10 {
        let mut janitor = Deployment::new(failed_on_a_leak().0);
        janitor.world().unleash(Chaos { seed, duplicates: 0.4, ..Chaos::default() });
        janitor.world().fail("ec2:DescribeInstances", Fault::KilledBefore);
        janitor.settle();
        janitor.assert_changed([]);
        assert!(!janitor.services().dead_letters.borrow().is_empty());
    }
}

#[test]
fn a_crash_at_any_call_loses_neither_the_job_nor_the_record_of_a_removal() {
    let calls = run(failed_on_a_leak().0).world().calls().len();
    for (call, fault) in itertools::iproduct!(0..calls, [Fault::KilledBefore, Fault::KilledAfter]) {
        let (aws, stack, leak) = failed_on_a_leak();
        let mut janitor = Deployment::new(aws);
        janitor.world().fail_calls("", call..call + 1, fault);
        janitor.settle();
        assert_eq!(janitor.changed(), [&*leak, &stack], "{fault:?} at call {call}");
        janitor.assert_removed(&leak, "node-terminated");
        assert!(janitor.jobs().iter().all(|job| !job.open), "{fault:?} at call {call}");
    }
}

#[test]
fn a_removal_is_in_the_journal_before_its_call_is_made() {
    let (aws, _, leak) = failed_on_a_leak();
    let mut janitor = Deployment::new(aws);
    janitor.world().fail("ec2:DeleteNetworkInterface", Fault::KilledBefore);
    janitor.run_for(minutes(1));
    let pages = janitor.services().table.pages.borrow();
    let entries: Vec<_> = pages.values().flat_map(|page| &page.entries).map(|it| (&it.item.id, &it.result)).collect();
    assert_eq!(entries, [(&leak, &CallResult::Unconfirmed)]);
}

#[test]
fn nothing_is_removed_once_the_table_refuses_writes() {
    // The first three open the job, take its lease and confirm it. The fourth books the budget, and the fifth is the journal's page.
    for accepted in 1..=4 {
        let mut janitor = Deployment::new(failed_on_a_leak().0);
        janitor.world().fail_calls("dynamodb:PutItem", accepted..ALWAYS, Fault::Throttled);
        janitor.settle();
        janitor.assert_changed([]);
        assert_eq!(janitor.services().dead_letters.borrow().len(), 2, "the message and its spare");
    }
}

#[test]
fn a_job_gives_up_after_two_hours_without_progress_and_says_what_it_waited_for() {
    let (aws, interface) = failed_on_lambda();
    let janitor = run(aws);
    let report = janitor.report();
    assert_eq!(report.outcome, Outcome::GaveUp);
    assert!((hours(2)..hours(2) + minutes(2)).contains(&(report.finished_at - report.opened_at)));
    janitor.assert_awaited(&interface, "being-released");
    let calls = janitor.world().calls();
    assert!(calls.windows(2).all(|pair| pair[1].at - pair[0].at <= seconds(61)), "it looks at least once a minute");
}

#[test]
fn a_job_that_gave_up_goes_on_to_the_end_once_its_calls_get_through() {
    let (mut aws, net, group, stack) = group_stack();
    aws.eks_group(&net, "shop");
    let node = aws.node(&net, "shop", &[]).id();
    let attached = aws.pod_interface(&net, &node).in_group(&group).id();
    aws.fail_stack(&stack);
    let (other, _, leak) = failed_on_a_leak();

    for (aws, interface) in [(aws, attached), (other, leak)] {
        let mut janitor = Deployment::new(aws);
        for action in ["ec2:DetachNetworkInterface", "ec2:DeleteNetworkInterface"] {
            janitor.world().fail(action, Fault::Throttled);
        }
        janitor.settle();
        assert_eq!(janitor.report().outcome, Outcome::GaveUp);

        janitor.world().heal();
        janitor.account().request(json!({"stack": "app"}));
        janitor.settle();
        assert!(!janitor.account().exists(&interface));
        let outcomes: Vec<_> = janitor.reports().iter().map(|it| it.outcome).collect();
        assert_eq!(outcomes, [Outcome::GaveUp, Outcome::Resolved]);
    }
}

#[test]
fn a_removal_whose_answer_is_lost_as_patience_runs_out_is_told() {
    let (aws, _, leak) = failed_on_a_leak();
    let mut janitor = Deployment::new(aws);
    janitor.world().fail("ec2:DeleteNetworkInterface", Fault::Throttled);
    janitor.settle();

    janitor.world().heal();
    janitor.world().fail("ec2:DeleteNetworkInterface", Fault::AnswerLost);
    janitor.account().request(json!({"stack": "app"}));
    janitor.settle();
    let last = janitor.reports().pop().unwrap();
    assert_eq!((last.outcome, &last.items[0].id, last.items[0].status), (Outcome::Resolved, &leak, Status::Removed));
}

#[test]
fn a_dry_run_is_one_look_that_changes_nothing() {
    let (mut aws, _, leak) = failed_on_a_leak();
    aws.events.clear();
    let request = aws.request(json!({"stack": "app", "dryRun": true}));
    let janitor = run(aws);
    janitor.assert_changed([]);
    assert_eq!((janitor.report().outcome, janitor.calls_of("sqs:SendMessage")), (Outcome::Planned, 1));
    assert_eq!(janitor.item(&leak, Status::WouldRemove).code, "node-terminated");
    assert_eq!(janitor.services().table.answers.borrow()[&request.id], janitor.report());
}

#[test]
fn an_answered_dry_run_closes_although_a_copy_of_its_request_came_and_lost_its_ticket() {
    let mut aws = failed_on_a_leak().0;
    aws.events.clear();
    let request = aws.request(json!({"stack": "app", "dryRun": true}));
    aws.after(seconds(10), move |aws| aws.events.push(request));
    let mut janitor = Deployment::new(aws);
    janitor.world().fail("sns:Publish", Fault::Slow(seconds(30)));
    janitor.world().fail_calls("sqs:SendMessage", 1..2, Fault::KilledBefore);
    janitor.settle();
    assert_eq!(janitor.report().outcome, Outcome::Planned);
    assert!(!janitor.jobs()[0].open);
}

#[test]
fn a_dry_run_does_not_disarm_the_real_job() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    aws.request(json!({"stack": "app", "dryRun": true}));
    let janitor = run(aws);
    janitor.assert_changed([&leak, &stack]);
    assert_eq!(
        janitor.reports().iter().map(|it| it.outcome).collect::<Vec<_>>(),
        [Outcome::Planned, Outcome::Resolved]
    );
}

#[test]
fn report_mode_follows_a_whole_deletion_and_only_tells() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let (leak, ingress) = (aws.leak(&shop.network).id(), aws.ingress(&shop.network, "shop", "web"));
    aws.delete_stack(&shop.stack).unwrap();
    let janitor = run_with(aws, Settings { mode: Mode::Report, ..Settings::default() });
    janitor.assert_changed([]);
    assert_eq!(janitor.reports().iter().map(|it| it.outcome).collect::<Vec<_>>(), [Outcome::Planned; 2]);
    assert_eq!(janitor.item(&leak, Status::WouldRemove).kind.name(), "interface");
    assert_eq!(janitor.item(&ingress.balancer, Status::WouldRemove).code, "cluster-dead");
}
