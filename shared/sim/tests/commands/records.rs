//! What the command remembers, and what it takes from a deployed janitor's records.

use janitor_core::model::{KEEP_TAG, VpcId};
use janitor_core::ports::{Clock, Damaged};
use janitor_core::settings::Settings;
use janitor_core::target::JobKey;
use janitor_sim::build::{Ingress, Network};
use janitor_sim::{Account, Caller, Deployment, Fault, HOME_REGION, Laptop, World, hours};

use crate::guard::{impatient, shop};
use crate::{changed, stuck_shop};

/// The deployed janitor saw the keep tag on `shop`, which has gone since. `blog` had none, and left the last id.
fn kept_on_record() -> (Deployment, Network, Ingress, String) {
    let (world, network, ingress) = shop();
    world.add_region(Account::in_region("us-east-2"));
    world.account().keep("shop");
    world.account().delete_cluster("shop", Caller::User).unwrap();
    let mut janitor = Deployment::with(world, Settings::default());
    janitor.settle();
    let other = janitor.account().eks_group(&network, "blog").id();
    (janitor, network, ingress, other)
}

#[test]
fn a_deployed_janitors_record_binds_every_command_unless_the_operator_says_none() {
    let (janitor, _, ingress, _) = kept_on_record();
    for line in ["explain --cluster shop", "fix --cluster shop --yes", "scan --verbose"] {
        janitor.laptop().run(line).assert(1, &["shop"]).assert_lacks(&[&format!("remove {}", ingress.balancer)]);
    }
    assert_eq!(changed(janitor.world()), [""; 0]);
    janitor.laptop().run("fix --cluster shop --yes --deployment none").assert(0, &[]);
    assert!(!janitor.account().exists(&ingress.balancer));
}

#[test]
fn could_not_ask_is_not_none() {
    for (action, fault) in [
        ("dynamodb:Query", Fault::Denied),
        ("dynamodb:Query", Fault::Throttled),
        ("cloudformation:DescribeStacks", Fault::Throttled),
    ] {
        let (janitor, ..) = kept_on_record();
        janitor.world().fail_calls(action, 0..if action.starts_with("dynamodb") { usize::MAX } else { 1 }, fault);
        janitor.laptop().run("fix --cluster shop --yes").assert(2, &[action, "--deployment none"]);
        assert_eq!(changed(janitor.world()), [""; 0]);
    }
}

#[test]
fn only_a_region_that_the_organisation_forbids_has_no_janitor() {
    let (world, shop, _) = stuck_shop();
    let mut far = Account::in_region("us-east-2");
    far.is_forbidden = true;
    world.add_region(far);
    Laptop::new(&world).run(&format!("fix --stack {} --yes", shop.stack)).assert(0, &[]);
}

#[test]
fn a_printed_command_keeps_the_deployment_and_a_mistyped_one_is_an_error() {
    let (janitor, _, ingress, _) = kept_on_record();
    let mut laptop = janitor.laptop();
    laptop.operator.deployed =
        laptop.operator.deployed.into_values().map(|it| ((HOME_REGION.into(), "staging".into()), it)).collect();
    let scan = laptop.run("scan --deployment staging --json").json();
    for row in scan["found"].as_array().unwrap() {
        laptop
            .answering(&["y"])
            .run(row["command"].as_str().inspect(|it| assert!(it.ends_with("--deployment staging"))).unwrap());
    }
    assert!(janitor.account().exists(&ingress.balancer) && !changed(janitor.world()).is_empty());
    laptop.run("fix --cluster shop --yes --deployment stagign").assert(2, &["no janitor stagign"]);
}

#[test]
fn each_region_of_a_scan_has_its_own_janitor() {
    let (janitor, ..) = kept_on_record();
    let mut laptop = janitor.laptop();
    laptop.operator.deployed.values_mut().for_each(|it| it.other_regions.clear());
    let scan = laptop.run("scan --regions us-east-2,eu-west-1 --json").json();
    let shop = scan["found"].as_array().unwrap().iter().find(|it| it["cluster"] == "shop").unwrap();
    assert_eq!(shop["report"]["counts"]["wouldRemove"], 0);
}

#[test]
fn a_keep_tag_that_one_command_saw_binds_the_next_for_years() {
    for first in ["guard --cluster shop -- destroy", "preflight --cluster shop"] {
        let (world, network, ingress) = shop();
        world.account().keep("shop");
        let laptop = Laptop::new(&world);
        laptop.guarding(impatient(&world, 0)).run(first);
        drop(world.account().delete_cluster("shop", Caller::User));
        futures::executor::block_on(world.sleep(hours(24 * 800)));
        world.account().eks_group(&network, "shop");
        laptop
            .guarding(janitor_sim::Script::new(&world, |_, _| {}, |_, _| Some(0)))
            .run("guard --cluster shop -- destroy");
        laptop.run("fix --cluster shop --yes").assert(1, &[KEEP_TAG]);
        assert_eq!(changed(&world), [""; 0]);
        Laptop::new(&world).run("fix --cluster shop --yes");
        assert!(!world.account().exists(&ingress.balancer), "a machine with no records has no veto");
    }
}

#[test]
fn a_damaged_record_is_named_holds_its_veto_and_fails_no_other() {
    let (janitor, network, ingress, other) = kept_on_record();
    janitor.services().table.jobs.borrow_mut().clear();
    let damaged = Damaged { member: "shop/1".into(), description: "the item shop/1 is cut short".into() };
    janitor
        .services()
        .damaged
        .borrow_mut()
        .push((JobKey::family_of_clusters(HOME_REGION, VpcId::new(&network.vpc)), damaged));
    janitor.laptop().run("fix --all --yes").assert(1, &["the item shop/1 is cut short"]);
    assert_eq!(changed(janitor.world()), [other]);
    janitor.laptop().run("history").assert(0, &["Not read: the item shop/1", "cluster blog"]);
    assert!(janitor.account().exists(&ingress.balancer));

    let (world, _, ingress) = shop();
    world.account().keep("shop");
    let laptop = Laptop::new(&world);
    laptop.guarding(impatient(&world, 0)).run("guard --cluster shop -- destroy");
    laptop.files.files.borrow_mut().values_mut().for_each(|text| text.truncate(text.len() / 2));
    laptop.run("fix --cluster shop --yes").assert(1, &["cut short"]);
    assert!(world.account().exists(&ingress.balancer));
}

#[test]
fn where_it_cannot_keep_records_it_changes_nothing_and_a_guarded_command_still_runs() {
    let (world, _, _) = shop();
    let laptop = Laptop::new(&world);
    laptop.files.is_read_only.set(true);
    let script =
        janitor_sim::Script::new(&world, |aws, _| aws.delete_cluster("shop", Caller::User).unwrap(), |_, _| Some(3));
    laptop.guarding(script).run("guard --cluster shop -- destroy").assert(3, &["XDG_STATE_HOME"]);
    world.account().wait_while(|_| true);
    laptop.run("fix --cluster shop --yes").assert(2, &["XDG_STATE_HOME"]);
    laptop.run("explain --cluster shop").assert(1, &["to remove"]);
    assert_eq!(changed(&world), [""; 0]);
}

#[test]
fn a_scan_judges_protected_clusters_alike_however_many_there_are() {
    for count in [3, 12] {
        let mut aws = Account::new();
        for name in (0..count).map(|n| format!("pr-{n}")) {
            let network = aws.network();
            let cluster = aws.eksctl_cluster_in(&network, &name);
            aws.protect(&cluster.stack);
            aws.ingress(&network, &name, "web");
            aws.delete_cluster(&name, Caller::User).unwrap();
        }
        aws.wait(hours(1));
        let scan = Laptop::new(&World::new(aws)).run("scan --json").json();
        let rows = scan["found"].as_array().unwrap();
        assert!(rows.len() == count && rows.iter().all(|it| it["report"]["counts"]["wouldRemove"] == 0), "{scan:#}");
    }
}

#[test]
fn scan_and_explain_agree_and_after_fix_all_a_cluster_is_still_known_to_be_gone() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.instance(&network, &[]);
    aws.eks_group(&network, "shop");
    aws.ingress(&network, "shop", "web");
    aws.volume("shop", "data", 10);
    let laptop = Laptop::new(&World::new(aws));
    let (scanned, explained) = (laptop.run("scan --json").json(), laptop.run("explain --cluster shop --json").json());
    assert_eq!(scanned["found"][0]["report"]["items"], explained["items"]);
    laptop.run("fix --all --yes").assert(0, &[]);
    assert_eq!(laptop.run("scan --json").json()["found"][0]["state"], "gone");
    laptop.run("scan --csv").assert_lacks(&["operator", "probably"]);
}

#[test]
fn a_deployments_patterns_bind_fix_all_and_not_a_named_target() {
    let (world, shop, _) = stuck_shop();
    world.account().events.clear();
    let janitor = Deployment::with(world, Settings { stack_name_pattern: "ci-*".into(), ..Settings::default() });
    janitor.laptop().run("fix --all --yes").assert(1, &["StackNamePattern"]);
    assert_eq!(changed(janitor.world()), [""; 0]);
    janitor.laptop().run(&format!("fix --stack {} --yes", shop.stack)).assert(0, &["patterns exclude"]);
}
