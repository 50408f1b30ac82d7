//! `history` on this machine's records, and on two weeks of a janitor in report mode.

use janitor_core::settings::{Mode, Settings};
use janitor_sim::{Account, Caller, Deployment, Laptop, World, hours};
use serde_json::json;

use crate::guard::shop;
use crate::stuck_shop;

#[test]
fn any_thing_that_the_command_removed_is_found_by_id_or_name_with_its_definition() {
    let (world, network, ingress) = shop();
    let orders = world.account().group(&network, "orders").id();
    let rule = world.account().rule(&orders, &ingress.group).id();
    let laptop = Laptop::new(&world);
    laptop.run("history").assert(0, &["Nothing like that is on record"]);
    laptop.guarding(crate::guard::impatient(&world, 0)).run("guard --cluster shop -- destroy");
    for (asked, parts) in [
        (&*ingress.balancer, ["k8s-front-5d41402abc.eu-west-1.elb.amazonaws.com", "elbv2.k8s.aws/cluster"]),
        ("k8s-front-5d41402abc", [&ingress.balancer, "listeners"]),
        (&rule, [&orders, "443"]),
    ] {
        laptop.run(&format!("history {asked} --json")).assert(0, &parts);
    }
    laptop
        .run(&format!("history {}", ingress.group))
        .assert(0, &["removed", "tags:"])
        .assert_lacks(&[&ingress.balancer, "authorize-security-group"]);
    laptop.run("history sg-0123456789abcdef0").assert(0, &["Nothing like that"]);
}

#[test]
fn a_deployed_janitors_removal_is_found_too_and_filters_narrow_the_list() {
    let (world, _, leak) = stuck_shop();
    let mut janitor = Deployment::with(world, Settings::default());
    janitor.settle();
    janitor.run_for(hours(48));
    for (flags, is_listed) in [
        (&*leak, true),
        ("--since 3d", true),
        ("--since 1d", false),
        ("--since 2026-03-02", true),
        ("--outcome resolved", true),
        ("--outcome blocked", false),
        ("--stuck", false),
    ] {
        assert_eq!(
            janitor.laptop().run(&format!("history {flags}")).assert(0, &[]).stdout.contains(&leak),
            is_listed,
            "{flags}"
        );
    }
}

#[test]
fn two_weeks_of_report_mode_say_what_would_have_gone_and_what_came_back_into_use() {
    let mut janitor =
        Deployment::with(World::new(Account::new()), Settings { mode: Mode::Report, ..Settings::default() });
    let (mut balancers, mut databases) = (Vec::new(), Vec::new());
    for day in 0..14 {
        let (mut aws, name) = (janitor.account(), format!("pr-{day}"));
        let network = aws.network();
        let group = aws.cluster(&network, &name);
        // Every other teardown is clean, and two meet a database.
        balancers.extend((day % 2 == 0).then(|| aws.ingress(&network, &name, &name)));
        databases.extend((day % 7 == 1).then(|| aws.database(&network).in_group(&group).id()));
        aws.delete_cluster(&name, Caller::User).unwrap();
        drop(aws);
        janitor.run_for(hours(24));
    }
    janitor.account().delete_balancer(&balancers[0].balancer).unwrap();
    janitor.account().register(&balancers[1].targets, "10.0.0.9", true);
    janitor.run_for(hours(1));
    assert!(janitor.world().changes().is_empty());

    let summary = &janitor.laptop().run("history --since 15d --summary --json").json()["summary"];
    let teardowns = ["teardowns", "rescued", "wouldBeRescued", "blocked"].map(|it| summary[it].as_u64().unwrap());
    assert_eq!(teardowns, [14, 0, 6, 2], "{summary:#}");
    assert_eq!(summary["wouldRemove"]["byKind"]["load-balancer"], 7);
    assert_eq!(summary["backInUse"], json!([balancers[1].balancer, balancers[1].targets]));
    assert_eq!((&summary["since"]["gone"], &summary["commonestBlockers"][0]["count"]), (&json!(1), &json!(2)));
    janitor.laptop().run("history --summary").assert(0, &["14 teardowns", "2 came back into use", "RDS database"]);
    janitor.laptop().run("history pr-2").assert(0, &[&balancers[1].balancer, "CAME BACK INTO USE"]);
    janitor.laptop().run("history pr-1 --stuck").assert(0, &[&databases[0]]);
}

#[test]
fn report_mode_forecasts_what_a_failed_nodegroup_stack_hides() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&shop, "workers");
    let leak = aws.future_leak(&shop.network, &workers.node).in_group(&workers.group).id();
    let ingress = aws.ingress(&shop.network, "shop", "front");
    aws.delete_stack(&workers.stack).unwrap();
    let mut janitor = Deployment::with(World::new(aws), Settings { mode: Mode::Report, ..Settings::default() });
    janitor.settle();
    let job = &janitor.laptop().run("history --json").json()["jobs"][0];
    assert_eq!((&job["planned"][0]["id"], &job["changes"]), (&json!(leak), &json!([])));
    assert!(job["forecast"].as_array().unwrap().iter().any(|it| it["id"] == *ingress.balancer), "{job:#}");
    janitor.laptop().run("history").assert(0, &["Forecast"]);
}
