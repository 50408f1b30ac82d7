//! `guard` around a scripted command, on virtual time. The end-to-end tests have real commands and signals.

use janitor_core::model::resource_type::{CLUSTER, SUBNET, VPC};
use janitor_core::model::{DELETE_FAILED, DELETE_IN_PROGRESS, KEEP_TAG};
use janitor_core::ports::Clock;
use janitor_core::report::{Outcome, Report};
use janitor_sim::build::{Ingress, Network};
use janitor_sim::{Account, Caller, Fault, Laptop, Script, World, minutes, seconds};

use crate::changed;

/// Deletes cluster `shop`, its subnet and its VPC.
pub fn terraform(world: &World, network: &Network) -> Script {
    Script::terraform(world, &[(CLUSTER, "shop"), (SUBNET, &network.subnet), (VPC, &network.vpc)])
}

/// Its first run deletes cluster `shop`. Each run ends after a minute, the first with `status`.
pub fn impatient(world: &World, status: i32) -> Script {
    let begins = |aws: &mut Account, run| {
        if run == 1 {
            aws.delete_cluster("shop", Caller::User).unwrap();
        }
    };
    Script::new(world, begins, move |run, took| (took >= minutes(1)).then_some(if run == 1 { status } else { 0 }))
}

pub fn declined(world: &World) -> Script {
    Script::new(world, |_, _| {}, |_, took| (took >= minutes(5)).then_some(7))
}

#[derive(Debug, serde::Deserialize)]
struct Guarded {
    status: i32,
    runs: u32,
    faults: Vec<String>,
    reports: Vec<Report>,
}

/// Returns the report, and what was printed before it on one line.
fn guard(world: &World, script: Script, flags: &str) -> (Guarded, String) {
    let mut ran = Laptop::new(world).guarding(script).run(&format!("guard --cluster shop --json {flags} -- destroy"));
    let guarded: Guarded = serde_json::from_value(ran.json()).unwrap();
    ran.stderr.truncate(ran.stderr.rfind("{\n  \"version\"").unwrap());
    println!("{}", ran.stderr);
    assert_eq!(guarded.status, i32::from(ran.status));
    (guarded, ran.words())
}

/// A live cluster with no stack, and an ingress of which Terraform knows nothing.
pub fn shop() -> (World, Network, Ingress) {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    let ingress = aws.ingress(&network, "shop", "front");
    (World::new(aws), network, ingress)
}

fn outcome(guarded: &Guarded) -> (i32, u32) {
    (guarded.status, guarded.runs)
}

#[test]
fn a_destroy_passes_first_time_promptly_and_cheaply() {
    let (world, network, ingress) = shop();
    let began = world.now();
    let (guarded, screen) = guard(&world, terraform(&world, &network), "");
    assert_eq!((outcome(&guarded), guarded.faults.len()), ((0, 1), 0));
    assert!(screen.contains("removing 1 load balancer") && screen.contains(&ingress.group), "{screen}");
    let [report] = &guarded.reports[..] else { panic!("{:?}", guarded.reports) };
    assert_eq!((report.outcome, report.counts.removed), (Outcome::Resolved, changed(&world).len()));
    // The cluster itself takes nine minutes, and an older provider gives the VPC five.
    assert!(world.now() < began + minutes(13), "{}", world.now() - began);
    assert!(world.calls().len() < 250, "{}", world.calls().len());
}

#[test]
fn while_nothing_is_deleted_nothing_is_touched_even_what_had_failed_before() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&shop, "workers");
    aws.future_leak(&shop.network, &workers.node).in_group(&workers.group);
    aws.fail_stack(&workers.stack);
    let spot = aws.nodegroup(&shop.network, "shop", "spot");
    aws.leak(&shop.network).in_group(&spot.remote_access_group);
    aws.has.nodegroups.get_mut(&spot.id.to_string()).unwrap().status = DELETE_FAILED.into();
    let world = World::new(aws);
    let (guarded, _) = guard(&world, declined(&world), "--with-vpc --with-groups");
    assert_eq!((outcome(&guarded), changed(&world)), ((7, 1), vec![]));
}

#[test]
fn a_nodegroups_deletion_is_helped_while_the_cluster_lives() {
    let (world, network, _) = shop();
    let nodes = world.account().nodegroup(&network, "shop", "workers");
    let leak = world.account().future_leak(&network, &nodes.node).in_group(&nodes.remote_access_group).id();
    let id = nodes.id.clone();
    let begins = move |aws: &mut Account, _| aws.delete_nodegroup(&id, Caller::User).unwrap();
    let (guarded, _) = guard(&world, Script::new(&world, begins, |_, _| Some(0)), "");
    assert_eq!((outcome(&guarded), changed(&world)), ((0, 1), vec![leak]));
    assert!(world.account().has.nodegroups.is_empty());
}

#[test]
fn a_stack_that_failed_before_is_cleared_once_the_command_deletes_it_and_is_never_retried() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&shop, "workers");
    let leak = aws.future_leak(&shop.network, &workers.node).in_group(&workers.group).id();
    aws.fail_stack(&workers.stack);
    let other = aws.eksctl_cluster("billing");
    aws.leak(&other.network);
    aws.delete_stack(&other.stack).unwrap();
    let world = World::new(aws);
    let (seen, stack, its) = (world.clone(), workers.stack.clone(), workers.stack.clone());
    let ends = move |_, _| match seen.account().stack_status(&its) {
        DELETE_IN_PROGRESS => None,
        status => Some((status == DELETE_FAILED).into()),
    };
    let (guarded, _) = guard(&world, Script::new(&world, move |aws, _| aws.delete_stack(&stack).unwrap(), ends), "");
    assert_eq!((outcome(&guarded), changed(&world)), ((0, 1), vec![leak]));
}

#[test]
fn a_keep_tag_that_was_seen_at_any_time_shields_what_the_cluster_leaves() {
    for (put_on, taken_off) in [(None, Some(5)), (Some(15), Some(45)), (Some(300), None)] {
        let (world, _, ingress) = shop();
        match put_on {
            Some(after) => world.account().after(seconds(after), |aws| aws.keep("shop")),
            None => world.account().keep("shop"),
        }
        taken_off.inspect(|after| world.account().after(seconds(*after), |aws| aws.untag("shop", KEEP_TAG)));
        world.account().after(minutes(1), |aws| aws.delete_cluster("shop", Caller::User).unwrap());
        let (guarded, screen) = guard(&world, declined(&world), "");
        assert_eq!((outcome(&guarded), changed(&world)), ((7, 1), vec![]), "{put_on:?}");
        assert!(screen.contains(&ingress.group) && screen.contains("KEPT"), "{screen}");
    }
}

#[test]
fn a_blocker_that_the_command_deletes_later_leaves_no_stale_keep() {
    let (world, network, ingress) = shop();
    let database = world.account().database(&network).in_group(&ingress.group).id();
    let its = database.clone();
    world.account().after(minutes(14), move |aws| drop(aws.has.interfaces.remove(&its)));
    let began = world.now();
    let (guarded, screen) = guard(&world, terraform(&world, &network), "");
    assert_eq!((outcome(&guarded), guarded.reports[0].outcome), ((0, 1), Outcome::Resolved));
    assert_eq!(guarded.reports[0].counts.removed, changed(&world).len());
    assert_eq!(screen.matches(&database).count(), 1, "{screen}");
    assert!(world.now() < began + minutes(15) + seconds(30), "{}", world.now() - began);
}

#[test]
fn a_failed_command_is_run_again_only_if_the_guard_helped_or_waited_and_nothing_is_left() {
    for (has_leftover, has_blocker, retries, expected) in
        [(true, false, 1, (0, 2)), (true, false, 0, (3, 1)), (true, true, 1, (3, 1)), (false, false, 1, (0, 2))]
    {
        let world = World::new(Account::new());
        let network = world.account().network();
        let group = world.account().cluster(&network, "shop");
        has_leftover.then(|| world.account().ingress(&network, "shop", "front"));
        has_blocker.then(|| world.account().database(&network).in_group(&group).id());
        let (guarded, _) = guard(&world, impatient(&world, 3), &format!("--retries {retries}"));
        assert_eq!(outcome(&guarded), expected, "{has_leftover} {has_blocker} {retries}");
    }
}

#[test]
fn after_an_earlier_run_it_is_run_again_only_if_it_deleted_something_itself() {
    for deletes_something in [false, true] {
        let world = World::new(Account::new());
        let network = world.account().network();
        let spare = world.account().subnet(&network.vpc).subnet;
        let group = world.account().eks_group(&network, "shop").id();
        let begins =
            move |aws: &mut Account, _| drop(deletes_something.then(|| aws.delete_subnet(&spare, Caller::User)));
        let (guarded, _) = guard(&world, Script::new(&world, begins, |_, _| Some(1)), "--retries 5");
        assert_eq!((outcome(&guarded), changed(&world)), ((1, 1 + u32::from(deletes_something)), vec![group]));
    }
}

#[test]
fn it_is_never_run_again_on_a_new_cluster_of_the_name() {
    for in_same_vpc in [false, true] {
        let (world, network, ingress) = shop();
        let home = if in_same_vpc { network } else { world.account().network() };
        // At the very moment at which the old one ends, or once the guard has begun to clear up after it.
        let delay = minutes(1) + seconds(if in_same_vpc { 0 } else { 15 });
        world.account().after(minutes(8), move |aws| aws.after(delay, move |aws| aws.creating_cluster(&home, "shop")));
        let (guarded, _) = guard(&world, impatient(&world, 1), "");
        assert_eq!(outcome(&guarded), (1, 1));
        assert_eq!(world.account().exists(&ingress.balancer), in_same_vpc);
    }
}

#[test]
fn after_a_success_it_waits_for_the_cluster_and_names_each_volume_once() {
    let mut aws = Account::new();
    let network = aws.network();
    let shop = aws.eksctl_cluster_in(&network, "shop");
    aws.leak(&network).in_group(&shop.shared_group);
    let (ingress, volume) = (aws.ingress(&network, "shop", "front"), aws.volume("shop", "data", 20).id());
    let world = World::new(aws);
    let script = Script::new(&world, move |aws, _| aws.delete_stack(&shop.stack).unwrap(), |_, _| Some(0));
    let (guarded, screen) = guard(&world, script, "");
    assert_eq!(outcome(&guarded), (0, 1));
    assert!(!world.account().exists(&ingress.balancer) && world.account().exists(&volume));
    assert_eq!(screen.matches(&format!("--volume-id {volume}")).count(), 1, "{screen}");
}

#[test]
fn guarddutys_endpoint_goes_only_with_the_vpc_and_is_otherwise_a_possible_cause() {
    for flags in [&[][..], &["--with-vpc"]] {
        let world = World::new(Account::new());
        let network = world.account().network();
        world.account().cluster(&network, "shop");
        let endpoint = world.account().guardduty(&network).endpoint;
        let (guarded, screen) = guard(&world, terraform(&world, &network), &flags.join(" "));
        assert_eq!(outcome(&guarded), (flags.is_empty().into(), 1));
        assert_eq!(screen.contains("possible causes"), flags.is_empty(), "{screen}");
        assert!(screen.contains(&endpoint), "{screen}");
    }
}

#[test]
fn of_several_clusters_only_the_deleted_one_is_cleared() {
    let (world, network, ingress) = shop();
    world.account().cluster(&network, "billing");
    let theirs = world.account().ingress(&network, "billing", "invoices");
    guard(&world, impatient(&world, 0), "--cluster billing --with-vpc");
    assert!(!world.account().exists(&ingress.balancer) && world.account().exists(&theirs.balancer));
}

#[test]
fn an_interruption_ends_all_changes_and_all_runs() {
    let (world, _, _) = shop();
    let script = impatient(&world, 1).interrupted_after(seconds(30));
    let began = world.now();
    let (guarded, screen) = guard(&world, script, "");
    assert_eq!((outcome(&guarded), changed(&world)), ((1, 1), vec![]));
    assert!(screen.contains("eks-janitor fix --cluster shop") && world.now() < began + minutes(2), "{screen}");
}

#[test]
fn losing_the_session_or_the_network_is_said_once_and_changes_no_status() {
    for (fault, cause) in [(Fault::Expired, "session has expired"), (Fault::Throttled, "Throttling")] {
        for status in [0, 4] {
            let (world, _, _) = shop();
            world.fail_calls("", 30..usize::MAX, fault);
            let began = world.now();
            let (guarded, _) = guard(&world, impatient(&world, status), "");
            assert_eq!((outcome(&guarded), changed(&world)), ((status, 1), vec![]));
            assert!(guarded.faults[0].contains(cause) && guarded.faults.len() <= 2, "{:?}", guarded.faults);
            assert!(world.now() < began + minutes(10), "{}", world.now() - began);
        }
    }
}

#[test]
fn a_cluster_that_could_not_be_read_is_not_guarded() {
    let (world, _, _) = shop();
    world.fail_calls("eks:DescribeCluster", 0..1, Fault::Denied);
    let (guarded, screen) = guard(&world, impatient(&world, 0), "");
    assert_eq!((outcome(&guarded), changed(&world)), ((0, 1), vec![]));
    assert!(screen.contains("denied eks:DescribeCluster") && screen.contains("not guarded"), "{screen}");
}

#[test]
fn a_first_reading_that_is_throttled_is_made_again() {
    let (world, _, ingress) = shop();
    world.fail_calls("eks:DescribeCluster", 0..2, Fault::Throttled);
    let (guarded, _) = guard(&world, impatient(&world, 0), "");
    assert!(guarded.faults.is_empty() && !world.account().exists(&ingress.balancer));
}

#[test]
fn a_cluster_that_never_ends_does_not_hold_the_pipeline_for_ever() {
    let (world, _, _) = shop();
    let began = world.now();
    let (guarded, screen) =
        guard(&world, Script::new(&world, |aws, _| aws.set_cluster_status("shop", "DELETING"), |_, _| Some(0)), "");
    assert_eq!((outcome(&guarded), world.now() - began), ((0, 1), minutes(40)));
    assert!(screen.contains("--timeout"), "{screen}");
}

#[test]
fn while_the_cluster_lives_only_a_failure_in_aws_lets_it_run_again() {
    // Terraform ends with 1 when a person stops it, a shell with 130, and a killed command with no status of its own.
    for status in [1, 130, -2, -9] {
        let (world, network, _) = shop();
        let nodes = world.account().nodegroup(&network, "shop", "workers");
        let leak = world.account().future_leak(&network, &nodes.node).in_group(&nodes.remote_access_group).id();
        let begins = move |aws: &mut Account, _| drop(aws.delete_nodegroup(&nodes.id, Caller::User));
        let (guarded, screen) = guard(&world, Script::new(&world, begins, move |_, _| Some(status)), "--retries 3");
        assert_eq!((guarded.runs, changed(&world)), (1, vec![leak]), "{status}");
        assert_eq!(screen.contains("run it again yourself if you want to"), status == 1, "{screen}");
    }
    let mut aws = Account::new();
    let cluster = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&cluster, "workers");
    let database = aws.database(&cluster.network).in_group(&workers.group).id();
    aws.leak(&cluster.network).in_group(&workers.group);
    let (world, stack) = (World::new(aws), workers.stack.clone());
    let seen = world.clone();
    let ends = move |_, _| {
        let status = seen.account().stack_status(&workers.stack).to_owned();
        (status == DELETE_FAILED).then(|| seen.account().has.interfaces.remove(&database));
        (status != DELETE_IN_PROGRESS).then_some((status == DELETE_FAILED).into())
    };
    assert_eq!(
        outcome(&guard(&world, Script::new(&world, move |aws, _| aws.delete_stack(&stack).unwrap(), ends), "").0),
        (0, 2)
    );
}

#[test]
fn after_a_success_or_the_last_failure_its_flags_doom_nothing() {
    for (status, retries, dooms) in [(0, 1, false), (1, 0, false), (130, 1, false), (1, 1, true)] {
        let (world, network, _) = shop();
        let group = world.account().group(&network, "nodes").owned_by("shop").id();
        let orders = world.account().group(&network, "orders").id();
        let rule = world.account().rule(&orders, &group).id();
        guard(&world, impatient(&world, status), &format!("--with-groups --retries {retries}"));
        assert_eq!(changed(&world).contains(&rule), dooms, "{status} {retries}");
    }
}

#[test]
fn a_script_that_fails_while_the_cluster_is_ending_is_run_again_whenever_that_happens() {
    for fails_after in (1..530).step_by(7) {
        let world = World::new(Account::new());
        let network = world.account().network();
        world.account().cluster(&network, "shop");
        let begins = |aws: &mut Account, _| drop(aws.delete_cluster("shop", Caller::User));
        let script =
            Script::new(
                &world,
                begins,
                move |run, took| if run > 1 { Some(0) } else { (took >= seconds(fails_after)).then_some(1) },
            );
        assert_eq!(outcome(&guard(&world, script, "").0), (0, 2), "{fails_after}");
    }
}

#[test]
fn a_failure_that_aws_had_no_part_in_is_never_met_with_silence() {
    let (world, network, _) = shop();
    let (_, screen) = guard(&world, declined(&world), "");
    assert!(
        screen.contains("still up and billed") && screen.contains("default/front probably cannot come off"),
        "{screen}"
    );
    assert!(!screen.contains("eks-janitor drain"), "nobody is known to have begun its destroy: {screen}");

    let nodes = world.account().nodegroup(&network, "shop", "workers");
    let begins = move |aws: &mut Account, _| aws.delete_nodegroup(&nodes.id, Caller::User).unwrap();
    let (_, screen) = guard(&world, Script::new(&world, begins, |_, took| (took > minutes(20)).then_some(1)), "");
    assert!(screen.ends_with("eks-janitor drain --cluster shop --region eu-west-1"), "{screen}");

    let (_, screen) = guard(&world, impatient(&world, 1), "--retries 0");
    assert!(screen.contains("terraform state rm"), "{screen}");
}
