//! Ten times the usual size. `--nocapture` prints the figures.

use janitor_core::model::resource_type::GROUP;
use janitor_core::ports::Clock;
use janitor_core::report::Outcome;
use janitor_core::settings::{Mode, Settings};
use janitor_sim::build::Network;
use janitor_sim::{Account, Caller, Deployment, Fault, Laptop, World, hours, minutes, seconds};

use crate::support::*;

fn deleted_with_ingresses(count: usize) -> Account {
    deleted_in_network(count).0
}

fn deleted_in_network(ingresses: usize) -> (Account, Network) {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    (0..ingresses).for_each(|n| drop(aws.ingress(&net, "shop", &format!("web-{n}"))));
    aws.delete_cluster("shop", Caller::User).unwrap();
    (aws, net)
}

#[test]
fn fifty_ingresses_leave_elbs_rate_limit_to_the_live_controllers() {
    let aws = deleted_with_ingresses(50);
    let (gone_at, janitor) = (aws.now() + minutes(9), run(aws));
    let first = janitor.world().changes()[0].at - gone_at;
    println!("{} throttled, first removal after {} s", janitor.world().throttled(), first.num_seconds());
    assert!(janitor.account().has.balancers.is_empty() && janitor.world().throttled() <= 5 && first < minutes(1));
}

/// Gives every load balancer the one group that the controller shares between them.
fn share_a_group(aws: &mut Account) {
    let shared = aws.has.balancers.values().next().unwrap().groups[0].clone();
    for balancer in aws.has.balancers.values_mut().skip(1) {
        balancer.groups.push(shared.clone());
    }
}

/// Returns how long the removals took, in multiples of the time that ELB's rate limit allows for their reads.
fn clear(count: usize, has_shared_group: bool) -> f64 {
    let mut aws = deleted_with_ingresses(count);
    if has_shared_group {
        share_a_group(&mut aws);
    }
    let (gone_at, janitor) = (aws.now() + minutes(9), run(aws));
    assert!(janitor.account().has.balancers.is_empty() && janitor.account().has.target_groups.is_empty());
    let last =
        janitor.world().changes().iter().rfind(|change| change.id.contains(":elasticloadbalancing:")).unwrap().at;
    // Each takes its attributes, listeners, rules and targets, and its target group's targets. A survey adds one more.
    let reads = count * (5 + usize::from(has_shared_group)) + 2 * (count / 400 + count / 20);
    let (took, limit) = ((last - gone_at).as_seconds_f64(), reads as f64 / 10.0);
    println!("{count} load balancers, shared group {has_shared_group}: {took:.0} s, where ELB allows {limit:.0} s");
    took / limit
}

#[test]
fn the_function_clears_three_hundred_ingresses_a_batch_at_a_time() {
    assert!(clear(300, false) < 2.0 && clear(300, true) < 2.0);
}

#[test]
#[ignore = "a benchmark: `make benchmark` runs it"]
fn two_thousand_ingresses() {
    assert!(clear(2000, false) < 2.0 && clear(2000, true) < 2.0);
}

#[test]
fn one_that_serves_keeps_all_that_share_its_group_whichever_batch_it_is_in() {
    for (position, serving) in [(0, 1), (199, 1), (170, 30)] {
        let mut aws = deleted_with_ingresses(200);
        share_a_group(&mut aws);
        for group in aws.has.target_groups.keys().skip(position).take(serving).cloned().collect::<Vec<_>>() {
            aws.register(&group, "192.0.2.1", true);
        }
        let janitor = run(aws);
        assert_eq!(janitor.account().has.balancers.len(), 200);
        assert_eq!(janitor.reports()[0].outcome, Outcome::Blocked);
    }
}

#[test]
fn one_that_begins_to_serve_after_the_first_batch_keeps_the_rest() {
    for (count, is_node_there_before) in [(300, false), (150, true)] {
        let (mut aws, net) = deleted_in_network(count);
        share_a_group(&mut aws);
        let early_node = is_node_there_before.then(|| aws.instance(&net, &[]).id());
        let mut janitor = Deployment::new(aws);
        while janitor.account().has.balancers.len() == count {
            assert!(janitor.reports().is_empty(), "{}", janitor.notices());
            janitor.run_for(seconds(5));
        }
        let node = early_node.unwrap_or_else(|| janitor.account().instance(&net, &[]).id());
        let last_to_go = janitor.account().has.target_groups.keys().next_back().unwrap().clone();
        janitor.account().register(&last_to_go, &node, true);

        janitor.run_for(seconds(30));
        let left = janitor.account().has.balancers.len();
        janitor.settle();
        assert_eq!(janitor.account().has.balancers.len(), left);
        assert!(left > count / 2 && janitor.reports()[0].outcome == Outcome::Blocked);
    }
}

#[test]
fn beside_a_live_node_the_command_clears_those_that_are_too_many_for_the_function_to_read_together() {
    let (mut aws, net) = deleted_in_network(300);
    share_a_group(&mut aws);
    aws.instance(&net, &[]);
    let janitor = run(aws);
    assert_eq!(janitor.account().has.balancers.len(), 300);
    let notice = janitor.reports()[0].to_string();
    let step = notice.lines().last().unwrap().trim().strip_prefix("eks-janitor ").unwrap();
    janitor.laptop().run(&format!("{step} --yes"));
    assert!(janitor.account().has.balancers.is_empty(), "{notice}");
}

#[test]
fn hundreds_that_are_kept_do_not_hide_those_that_can_go_and_the_command_explains_them_all() {
    let mut aws = deleted_with_ingresses(300);
    let protected: Vec<_> = aws.has.balancers.keys().take(250).cloned().collect();
    protected.iter().for_each(|id| aws.protect(id));
    let janitor = run(aws);
    assert!(janitor.account().has.balancers.keys().eq(&protected));
    let notice = janitor.reports()[0].to_string();
    let step = notice.lines().last().unwrap().trim().strip_prefix("eks-janitor ").unwrap();
    let report = janitor.laptop().run(&format!("{step} --yes --json")).reports().remove(0);
    assert_eq!(report.items.iter().filter(|item| item.code == "protected").count(), 250, "{notice}");
}

#[test]
fn report_mode_plans_for_as_many_as_it_has_time_for() {
    let settings = Settings { mode: Mode::Report, ..Settings::default() };
    let mut janitor = Deployment::with(World::new(deleted_with_ingresses(300)), settings);
    janitor.settle();
    let [report] = &janitor.reports()[..] else { panic!("{}", janitor.notices()) };
    assert!(report.outcome == Outcome::Planned && report.counts.would_remove >= 180 && janitor.changed().is_empty());
}

#[test]
fn four_hundred_old_failures_do_not_keep_the_patrol_from_todays() {
    let mut aws = Account::new();
    let net = aws.network();
    let fail = |aws: &mut Account, name: &str| {
        let group = aws.group(&net, name).id();
        aws.leak(&net).in_group(&group);
        let stack = aws.stack(name).with("Group", GROUP, &group).id();
        aws.delete_stack(&stack).unwrap();
        stack
    };
    (0..400).for_each(|n| drop(fail(&mut aws, &format!("a-{n}"))));
    aws.wait(hours(100));
    let todays = fail(&mut aws, "today");
    aws.wait(hours(1));
    aws.events.clear();
    aws.patrol();
    let mut janitor = Deployment::new(aws);
    janitor.world().fail("cloudformation:ListStackResources", Fault::Slow(seconds(1)));
    janitor.run_for(minutes(5));
    janitor.assert_gone(&todays);
    assert_eq!(janitor.jobs().len(), 1);
}

#[test]
fn twelve_clusters_take_under_twice_as_long_as_one_and_end_with_one_total() {
    let fix_all = |clusters| {
        let mut aws = Account::new();
        for name in (0..clusters).map(|n| format!("pr-{n}")) {
            let net = aws.network();
            aws.eks_group(&net, &name);
            aws.ingress(&net, &name, "web");
        }
        let world = World::new(aws);
        let (began, ran) = (world.now(), Laptop::new(&world).run("fix --all --yes"));
        assert!(ran.status == 0 && world.account().has.balancers.is_empty(), "{}", ran.words());
        (world.now() - began, ran)
    };
    let ((one, _), (twelve, ran)) = (fix_all(1), fix_all(12));
    println!(
        "{} s and {} s, {} lines",
        one.num_seconds(),
        twelve.num_seconds(),
        ran.stdout.lines().count() + ran.stderr.lines().count()
    );
    assert!(twelve < one * 2, "{one} {twelve}");
    ran.assert(0, &["Total in account 111122223333: 12 targets, 48 things removed"])
        .assert_lacks(&["plan only", "through eni-"]);
    assert_eq!(ran.words().matches("list prices").count(), 1);
}

#[test]
fn twenty_stacks_that_share_ec2s_limit_finish_within_two_minutes_of_what_that_allows() {
    let mut aws = Account::new();
    let net = aws.network();
    for name in (0..20).map(|n| format!("nodes-{n}")) {
        let group = aws.group(&net, &name).id();
        (0..15).for_each(|_| drop(aws.leak(&net).in_group(&group)));
        let stack = aws.stack(&name).with("Group", GROUP, &group).id();
        aws.delete_stack(&stack).unwrap();
    }
    let (began, janitor) = (aws.now(), run(aws));
    let took = janitor.world().changes().last().unwrap().at - began;
    println!("{} s, {} throttled", took.num_seconds(), janitor.world().throttled());
    assert!(janitor.changed().len() == 300 && took < minutes(2));
}

#[test]
fn a_throttled_retry_is_made_within_two_minutes_of_the_throttlings_end() {
    for throttled in [1, 5, 30] {
        let (aws, stack, _) = failed_on_a_leak();
        let mut janitor = Deployment::new(aws);
        janitor.world().fail_calls("cloudformation:DeleteStack", 0..throttled, Fault::Throttled);
        janitor.settle();
        janitor.assert_gone(&stack);
        let calls: Vec<_> = janitor
            .world()
            .calls()
            .iter()
            .filter(|it| it.action == "cloudformation:DeleteStack")
            .map(|it| it.at)
            .collect();
        assert!(calls.windows(2).all(|it| it[1] - it[0] < minutes(2)), "{calls:?}");
    }
}

#[test]
fn an_inventory_holds_what_is_in_the_way_and_not_a_live_neighbours_thousands_of_interfaces() {
    let saved_bytes = |pods| {
        let mut aws = Account::new();
        let net = aws.network();
        let (group, node) = (aws.cluster(&net, "billing"), aws.node(&net, "billing", &[]).id());
        (0..pods).for_each(|_| {
            drop(
                aws.interface(&net, "aws-k8s-branch-eni")
                    .in_group(&group)
                    .with(|it| (it.status, it.kind) = ("in-use".into(), "branch".into())),
            )
        });
        aws.pod_interface(&net, &node);
        aws.eks_group(&net, "shop");
        let leak = aws.leak(&net).of_cluster("shop").id();
        Laptop::new(&World::new(aws)).run("explain --cluster shop --save -").assert(1, &[&leak]).stdout.len()
    };
    let (some, many) = (saved_bytes(5000), saved_bytes(20_000));
    assert!((many - some) / 15_000 < 20, "more than its address is kept of each: {some} {many}");
}
