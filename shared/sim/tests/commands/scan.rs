use janitor_commands::answer::{Answer, Exit};
use janitor_commands::scan::Scan;
use janitor_core::model::ClusterName;
use janitor_core::model::resource_type::{GROUP, SUBNET};
use janitor_core::scan::State;
use janitor_sim::{Account, Fault, World, hours, minutes};
use janitor_sim::{HOME_REGION, Laptop};

use crate::operator::Scripted;
use crate::{NARROW, account, changed, stuck_shop, words};

pub async fn scan(world: &World) -> Scan {
    let (mut scan, laptop) = (Scan::new(None), Laptop::new(world));
    scan.add(&laptop.operator, &*laptop.files, &[HOME_REGION.into()], &Default::default()).await.unwrap();
    scan
}

fn states(scan: &Scan) -> Vec<(&str, State)> {
    scan.found.iter().map(|row| (row.cluster.as_deref().map_or("-", ClusterName::as_str), row.state)).collect()
}

#[tokio::test]
async fn live_clusters_and_default_resources_are_not_listed() {
    let world = World::new(Account::new());
    let shop = world.account().eksctl_cluster("shop");
    world.account().ingress(&shop.network, "shop", "front");
    world.account().leak(&shop.network).of_cluster("shop");
    world.account().network();
    let scan = scan(&world).await;
    assert_eq!(words(&scan), "eu-west-1: found no stuck stack and no leftovers");
    assert_eq!(scan.exit(), Ok(Exit::Clear));
}

#[tokio::test]
async fn hundreds_of_old_leaks_fit_one_screen_with_the_command_for_each_target() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    (0..300).for_each(|_| drop(aws.leak(&shop.network).in_group(&shop.eks_group)));
    aws.fail_stack(&shop.stack);
    aws.wait(hours(24 * 400));
    let world = World::new(aws);
    let scan = scan(&world).await;
    assert_eq!(states(&scan), [("shop", State::Failed)]);
    let text = scan.text(NARROW);
    assert!(text.lines().count() < 20 && text.lines().all(|line| line.len() <= 80), "{text}");
    assert!(
        text.contains("1  eks-janitor fix --stack eksctl-shop-cluster --region eu-west-1\n") && text.contains("300"),
        "{text}"
    );
    assert_eq!((changed(&world), scan.exit()), (vec![], Ok(Exit::InTheWay)));
}

#[tokio::test]
async fn a_name_that_eks_never_confirmed_is_only_probably_gone() {
    let world = World::new(Account::new());
    let network = world.account().network();
    world.account().ingress(&network, "old", "front");
    let scan = scan(&world).await;
    assert_eq!(states(&scan), [("old", State::ProbablyGone)]);
    let expected = "eks-janitor fix --cluster old --region eu-west-1 --cluster-is-gone old";
    assert_eq!(scan.found[0].command.as_deref(), Some(expected));
    assert!(words(&scan).contains("Probably gone: old."));
}

#[tokio::test]
async fn a_self_managed_cluster_or_an_alias_at_work_is_not_offered_for_removal() {
    let world = World::new(Account::new());
    {
        let mut aws = world.account();
        let network = aws.network();
        aws.node(&network, "prod.k8s.local", &[]);
        aws.classic_service(&network, "prod.k8s.local", "api");
        aws.cluster(&network, "shop");
        let (node, alias) = (aws.node(&network, "shop", &[]).id(), aws.ingress(&network, "kubernetes", "front"));
        aws.register(&alias.targets, &node, true);
    }
    let scan = scan(&world).await;
    assert!(words(&scan).contains("Not listed: kubernetes, prod.k8s.local."), "{}", words(&scan));
    assert!(!janitor_commands::answer::json(&scan.found).contains("cluster-is-gone"));
    assert_eq!(scan.exit(), Ok(Exit::Clear));
}

#[tokio::test]
async fn a_name_that_lives_again_elsewhere_still_has_its_old_leftovers_listed() {
    let world = World::new(Account::new());
    let [old, new] = [(); 2].map(|()| world.account().network());
    let left = world.account().eks_group(&old, "ci").id();
    world.account().cluster(&new, "ci");
    let scan = scan(&world).await;
    assert_eq!(states(&scan), [("ci", State::Gone)]);
    assert_eq!(scan.found[0].report.items.iter().map(|item| &item.id).collect::<Vec<_>>(), [&left]);
}

#[tokio::test]
async fn a_running_deletion_is_listed_only_if_something_holds_it() {
    let mut aws = Account::new();
    let (shop, network) = (aws.eksctl_cluster("shop"), aws.network());
    aws.leak(&network);
    let held = aws.stack("network").with("Subnet0", SUBNET, &network.subnet).id();
    [&shop.stack, &held].into_iter().for_each(|stack| aws.delete_stack(stack).unwrap());
    aws.wait(minutes(1));
    assert_eq!(states(&scan(&World::new(aws)).await), [("-", State::HeldUp)]);
}

#[tokio::test]
async fn all_regions_covers_the_others() {
    let (world, ..) = stuck_shop();
    let mut ohio = Account::in_region("us-east-2");
    let network = ohio.network();
    ohio.eks_group(&network, "old");
    world.add_region(ohio);
    assert_eq!(states(&scan(&world).await), [("shop", State::Failed)]);
    Laptop::new(&world)
        .run("scan --all-regions")
        .assert(1, &["fix --stack eksctl-shop-cluster", "eks-janitor fix --cluster old --region us-east-2"]);
}

#[tokio::test]
async fn what_could_not_be_read_is_an_error_and_hides_nothing_else() {
    let (world, ..) = stuck_shop();
    let network = world.account().network();
    world.account().eks_group(&network, "old");
    world.fail("eks:DescribeCluster", Fault::Denied);
    let scan = scan(&world).await;
    assert_eq!(states(&scan), [("shop", State::Failed)]);
    assert!(words(&scan).contains("Not fully read: eu-west-1"));
    assert!(scan.exit().unwrap_err().cause.contains("denied eks:DescribeCluster"));
}

#[tokio::test]
async fn a_failed_nodegroup_is_listed_and_its_cluster_is_abandoned_only_with_no_other() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    ["workers", "spot"].into_iter().for_each(|name| drop(aws.nodegroup(&network, "shop", name)));
    aws.has.nodegroups.get_mut("shop/workers").unwrap().status = "DELETE_FAILED".into();
    let world = World::new(aws);
    let found = scan(&world).await;
    assert_eq!(states(&found), [("shop", State::Failed)]);
    assert_eq!(found.found[0].command.as_deref(), Some("eks-janitor fix --nodegroup shop/workers --region eu-west-1"));

    world.account().has.nodegroups.remove("shop/spot");
    let found = scan(&world).await;
    assert_eq!(states(&found), [("shop", State::Abandoned), ("shop", State::Failed)]);
    assert!(words(&found).contains("about $73 a month"), "{}", words(&found));

    world.account().has.fargate_profiles.insert("shop".into(), vec!["default".into()]);
    assert_eq!(states(&scan(&world).await), [("shop", State::Failed)]);
}

#[tokio::test]
async fn a_cluster_that_eksctl_left_without_nodes_is_abandoned_and_a_new_one_is_not() {
    let mut aws = Account::new();
    let [shop, busy, _new] = ["shop", "busy", "new"].map(|name| aws.eksctl_cluster(name));
    for cluster in [&shop, &busy] {
        let workers = aws.eksctl_nodegroup(cluster, "workers");
        aws.delete_stack(&workers.stack).unwrap();
    }
    aws.karpenter_node(&busy.network, "busy", &[]);
    aws.wait(hours(2));
    let world = World::new(aws);
    assert_eq!(states(&scan(&world).await), [("shop", State::Abandoned)]);
    assert!(Scripted::with_yes().fix(&account(&world, &[]), None).await.unwrap().reports.is_empty());
}

#[tokio::test]
async fn a_failed_rollback_is_listed_and_fix_all_leaves_it_alone() {
    let mut aws = Account::new();
    let network = aws.network();
    let group = aws.group(&network, "nodes").id();
    let leak = aws.leak(&network).in_group(&group).id();
    let stack = aws.stack("spot").with("SG", GROUP, &group).id();
    aws.set_resource_status(&stack, "SG", "DELETE_FAILED", "has a dependent object");
    aws.set_stack_status(&stack, "ROLLBACK_FAILED", "The following resource(s) failed to delete: [SG]. ");
    let world = World::new(aws);
    let found = scan(&world).await;
    assert_eq!(states(&found), [("-", State::RollbackFailed)]);
    assert!(found.found[0].report.items.iter().any(|item| item.id == leak));
    assert!(words(&found).contains("eks-janitor explain --stack spot --region eu-west-1"));
    Scripted::with_yes().fix(&account(&world, &[]), None).await.unwrap();
    assert_eq!(changed(&world), [""; 0]);
}

#[tokio::test]
async fn a_forbidden_region_is_no_error_but_one_forbidden_service_is() {
    let (world, ..) = stuck_shop();
    world.fail("ec2:DescribeSecurityGroups", Fault::Forbidden);
    assert!(scan(&world).await.exit().is_err());
    world.fail("cloudformation:DescribeStacks", Fault::Forbidden);
    let found = scan(&world).await;
    assert!(words(&found).starts_with("No region could be scanned. Forbidden by the organisation: eu-west-1."));
    assert_eq!(found.exit(), Ok(Exit::Clear));
}

#[tokio::test]
async fn a_list_of_regions_is_read_once_for_each_account() {
    let (world, ..) = stuck_shop();
    world.add_region(Account::in_region("us-east-2"));
    let (mut found, regions) = (Scan::new(None), ["us-east-2", "eu-west-1"].map(String::from));
    for profile in ["admin", "reader"] {
        let (laptop, flags) = (Laptop::new(&world), account(&world, &["--profile", profile]).flags);
        found.add(&laptop.operator, &*laptop.files, &regions, &flags).await.unwrap();
    }
    assert_eq!((states(&found), &found.regions[..]), (vec![("shop", State::Failed)], &regions[..]));
    assert!(found.found[0].command.as_ref().unwrap().ends_with("--profile admin"));
}
