//! The ways to name a target, and the flags that narrow, say more than AWS can, or bound the wait.

use crate::explain::explain;
use clap::Parser;
use janitor_commands::answer::{Answer, Exit};
use janitor_commands::args::{Cli, Command};
use janitor_commands::failure::Failure;
use janitor_commands::fix::{Fixed, Options};
use janitor_core::error::ErrorKind;
use janitor_core::model::resource_type::{CLUSTER, SUBNET};
use janitor_core::model::{DELETE_FAILED, ROLLBACK_FAILED};
use janitor_core::ports::Clock;
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use janitor_sim::{ACCOUNT_ID, Account, Caller, Fault, HOME_REGION, World, minutes};
use janitor_sim::{Deployment, Laptop};

use crate::operator::Scripted;
use crate::{account, changed, named, stuck_shop, words};

async fn fix(world: &World, key: &str, text: &str, flags: &[&str]) -> Fixed {
    Scripted::with_yes().fix(&account(world, flags), Some(&named(key, text))).await.unwrap()
}

async fn fix_with(
    operator: &mut Scripted,
    world: &World,
    target: Option<(&str, &str)>,
    options: Options,
) -> Result<Fixed, Failure> {
    operator.options = options;
    operator.fix(&account(world, &[]), target.map(|(key, text)| named(key, text)).as_ref()).await
}

fn settings(words: &[&str]) -> Result<Settings, Failure> {
    let Command::Fix(fix) = Cli::parse_from(words).command else { unreachable!() };
    fix.permits.on_top_of(Settings::default(), ACCOUNT_ID, HOME_REGION)
}

#[test]
fn a_printed_fix_gives_the_settings_that_it_was_printed_from() {
    let common = Settings {
        terminate_orphan_nodes: true,
        remove_unowned_interfaces: true,
        stack_name_pattern: "a,b".into(),
        cluster_name_pattern: "c".into(),
        role_name_pattern: "d".into(),
        regions: ["eu-west-1".into(), "us-east-1".into()].into(),
        ..Settings::default().stating(|it| it.gone = ["old".into(), "older".into()].into())
    };
    let (vpc, id) = ("vpc-0123456789abcdef0".to_owned(), janitor_core::model::NodegroupId::parse("shop/spot").unwrap());
    let cluster = Target::Cluster { name: "shop".into(), vpcs: [].into(), named: true };
    for (target, given) in [
        (Target::Nodegroup { id, created_at: None }, Settings { retry: false, ..common.clone() }),
        (Target::Vpc { id: vpc.clone().into() }, common.stating(|it| it.being_deleted = true)),
        (cluster, common.stating(|it| (it.with_vpc, it.with_groups, it.in_vpc) = (true, true, Some(vpc.into())))),
    ] {
        let printed = given.fix_command(&target, HOME_REGION).unwrap().to_string().replace('\'', "");
        assert_eq!(settings(&printed.split(' ').collect::<Vec<_>>()), Ok(given), "{printed}");
    }
}

#[test]
fn a_name_from_another_account_or_region_counts_for_nothing() {
    let gone =
        |text: &str| settings(&["eks-janitor", "fix", "--all", "--cluster-is-gone", text]).map(|it| it.stated.gone);
    for own in [&format!("arn:aws:eks:eu-west-1:{ACCOUNT_ID}:cluster/shop"), "shop.eu-west-1.eksctl.io", "shop,ci-*"] {
        assert_eq!(gone(own), Ok(["shop".into()].into()));
    }
    for (foreign, cause) in [
        ("arn:aws:eks:eu-west-1:210987654321:cluster/shop", "account 210987654321"),
        (&format!("old,arn:aws:eks:us-west-2:{ACCOUNT_ID}:cluster/shop"), "region us-west-2"),
        ("me@shop.us-west-2.eksctl.io", "region us-west-2"),
        ("arn:aws:eks:us-west-2:210987654321:cluster/*", "is not a cluster's name"),
    ] {
        assert!(gone(foreign).unwrap_err().cause.contains(cause), "{foreign}");
    }
}

#[tokio::test]
async fn a_target_may_be_named_as_other_tools_print_it() {
    let (world, shop, _) = stuck_shop();
    let nodes = world.account().nodegroup(&shop.network, "shop", "spot");
    world.account().has.nodegroups.get_mut(&nodes.id.to_string()).unwrap().status = DELETE_FAILED.into();
    let account = account(&world, &[]);
    let gateway = world.account().gateway(&shop.network);
    let stack = format!("arn:aws:cloudformation:eu-west-1:{ACCOUNT_ID}:stack/eksctl-shop-cluster");
    for (key, clean, given) in [
        ("cluster", "shop", "shop.eu-west-1.eksctl.io".to_owned()),
        ("stack", &shop.stack, format!("{stack}/*")),
        ("stack", &shop.stack, stack),
        ("vpc", &shop.network.vpc, gateway),
        ("nodegroup", "shop/spot", format!("arn:aws:eks:eu-west-1:{ACCOUNT_ID}:nodegroup/shop/spot/1a2b")),
    ] {
        let expected = explain(&account, key, clean).await.unwrap().reports;
        assert_eq!(explain(&account, key, &given).await.unwrap().reports, expected, "{given}");
    }
}

#[tokio::test]
async fn a_failed_nodegroup_is_cleared_and_retried_unless_retries_are_off() {
    for flags in [&[][..], &["--no-retry"]] {
        let mut aws = Account::new();
        let network = aws.network();
        aws.cluster(&network, "shop");
        let nodes = aws.nodegroup(&network, "shop", "spot");
        let leak = aws.future_leak(&network, &nodes.node).in_group(&nodes.remote_access_group).id();
        aws.delete_nodegroup(&nodes.id, Caller::User).unwrap();
        aws.wait_while(|aws| aws.has.nodegroups["shop/spot"].status != DELETE_FAILED);
        let world = World::new(aws);
        let fixed = fix(&world, "nodegroup", "shop/spot", flags).await;
        assert_eq!(changed(&world)[0], leak);
        assert_eq!(world.account().has.nodegroups.is_empty(), flags.is_empty());
        assert_eq!(fixed.exit(), Ok(Exit::in_the_way_if(!flags.is_empty())), "{}", words(&fixed));
    }
}

#[tokio::test]
async fn a_failed_rollback_is_explained_and_never_deleted_and_no_request_reaches_it() {
    let (world, shop, leak) = stuck_shop();
    world.account().set_stack_status(&shop.stack, ROLLBACK_FAILED, "");
    let explanation = explain(&account(&world, &[]), "stack", &shop.stack).await.unwrap();
    assert!(
        words(&explanation).contains(&leak) && words(&explanation).contains("delete-stack"),
        "{}",
        words(&explanation)
    );
    assert_eq!((fix(&world, "stack", &shop.stack, &[]).await.exit(), changed(&world)), (Ok(Exit::InTheWay), vec![]));
    world.account().request(serde_json::json!({"stack": shop.stack}));
    let mut janitor = Deployment::with(world, Settings::default());
    janitor.settle();
    assert_eq!(janitor.reports()[0].outcome, janitor_core::report::Outcome::Refused);
}

#[tokio::test]
async fn a_mistyped_cluster_gets_the_near_name_and_status_0() {
    let (world, shop, _) = stuck_shop();
    world.account().cluster(&shop.network, "checkout");
    let fixed = fix(&world, "cluster", "chekcout", &[]).await;
    assert!(words(&fixed).contains("no trace") && words(&fixed).contains("near it: checkout"), "{}", words(&fixed));
    assert_eq!(fixed.exit(), Ok(Exit::Clear));
}

#[tokio::test]
async fn any_denial_is_an_error_whatever_its_code_and_gives_awss_cause() {
    for action in ["ec2:DeleteNetworkInterface", "cloudformation:DeleteStack"] {
        let (world, shop, _) = stuck_shop();
        world.fail(action, Fault::Error(ErrorKind::Denied, "HTTP403"));
        let failure = fix(&world, "stack", &shop.stack, &[]).await.exit().unwrap_err();
        assert!(failure.cause.contains(action) && failure.remedy.contains("the service refused"), "{failure:?}");
    }
}

#[tokio::test]
async fn it_does_not_wait_once_a_keep_rules_out_success() {
    let (world, shop, _) = stuck_shop();
    world.account().database(&shop.network);
    world.account().service_interface(&shop.network, "AWS Lambda VPC ENI-resize");
    let began = world.now();
    let fixed = fix(&world, "stack", &shop.stack, &[]).await;
    assert_eq!((fixed.exit(), fixed.reports[0].counts.waiting), (Ok(Exit::InTheWay), 1));
    assert!(world.now() < began + minutes(1));
}

/// Cluster `shop` is `DELETING` beside a live neighbour, and EKS will take its own group with it.
fn ending_shop() -> (World, String) {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    aws.cluster(&network, "billing");
    aws.leak(&network).of_cluster("shop");
    let ingress = aws.ingress(&network, "shop", "front");
    aws.delete_cluster("shop", Caller::User).unwrap();
    (World::new(aws), ingress.balancer)
}

#[tokio::test]
async fn a_cluster_that_ends_while_the_question_is_open_stays_proved() {
    let (world, balancer) = ending_shop();
    let (mut operator, later) = (Scripted::answering(&[true, true]), world.clone());
    operator.meanwhile = Box::new(move || futures::executor::block_on(later.sleep(minutes(15))));
    let fixed = fix_with(&mut operator, &world, Some(("cluster", "shop")), Options::default()).await.unwrap();
    assert_eq!((fixed.exit(), world.account().exists(&balancer)), (Ok(Exit::Clear), false), "{}", words(&fixed));
}

#[tokio::test]
async fn the_timeout_ends_the_wait_with_the_way_to_go_on() {
    let (world, _) = ending_shop();
    let (began, options) = (world.now(), Options { timeout: Some(minutes(2)), ..Options::default() });
    let fixed = fix_with(&mut Scripted::with_yes(), &world, Some(("cluster", "shop")), options).await.unwrap();
    assert_eq!((fixed.exit(), world.now() - began), (Ok(Exit::InTheWay), minutes(2)));
    assert!(words(&fixed).contains("To go on: eks-janitor fix --cluster shop"), "{}", words(&fixed));
}

#[tokio::test]
async fn a_run_that_is_cut_short_prints_a_command_that_finishes_it() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.instance(&network, &[]);
    let proof = aws.eks_group(&network, "shop").id();
    aws.ingress(&network, "shop", "front");
    let (world, operator) = (World::new(aws), Scripted::with_yes());
    let stop = operator.stop.clone();
    world.witness(move |_, _| stop.ask());
    let cut = operator.fix(&account(&world, &[]), Some(&named("cluster", "shop"))).await.unwrap();
    assert!(words(&cut).ends_with("eks-janitor fix --cluster shop --region eu-west-1"), "{}", words(&cut));
    let finished = fix(&world, "cluster", "shop", &[]).await;
    assert_eq!((finished.exit(), changed(&world).last()), (Ok(Exit::Clear), Some(&proof)));
    assert!(words(&finished).contains("run the destroy again"));
}

#[tokio::test]
async fn after_a_failed_destroy_each_target_says_what_to_run_next() {
    for (key, flags, exit, step) in [
        ("subnet", &[][..], Exit::Clear, "--cluster shop"),
        ("vpc", &[], Exit::InTheWay, "only its own network is left"),
        ("vpc", &["--being-deleted"], Exit::Clear, "is free"),
    ] {
        let mut aws = Account::new();
        let network = aws.network();
        let group = aws.cluster(&network, "shop");
        aws.leak(&network).in_group(&group);
        aws.destroy(&[(CLUSTER, "shop"), (SUBNET, &network.subnet)]);
        aws.wait(minutes(30));
        let fixed = fix(&World::new(aws), key, if key == "vpc" { &network.vpc } else { &network.subnet }, flags).await;
        let text = words(&fixed);
        assert!(
            text.contains(step) && text.contains("un the destroy again") && !text.contains("still blocked"),
            "{text}"
        );
        assert_eq!(fixed.exit(), Ok(exit));
    }
}

#[tokio::test]
async fn a_pattern_counts_for_what_one_answer_confirms_and_for_nothing_that_lives() {
    for (whole_region, agrees) in [(false, false), (false, true), (true, true)] {
        let mut aws = Account::new();
        let (network, elsewhere) = (aws.network(), aws.network());
        aws.cluster(&network, "ci-live");
        aws.node(&network, "ci-kops", &[]);
        let [one, two, live, kops, prod] =
            ["ci-1", "ci-2", "ci-live", "ci-kops", "prod"].map(|it| aws.ingress(&network, it, it).balancer);
        let far = aws.ingress(&elsewhere, "ci-3", "far").balancer;
        let (world, mut operator) = (World::new(aws), Scripted::answering(&[agrees]));
        let target = (!whole_region).then_some(("vpc", network.vpc.as_str()));
        let options = || Options { gone_patterns: Some("ci-*".into()), ..Options::default() };
        assert!(fix_with(&mut Scripted::with_yes(), &world, target, options()).await.is_err());
        fix_with(&mut operator, &world, target, options()).await.unwrap();
        let removed = [one, two, far, live, kops, prod].map(|it| !world.account().exists(&it));
        assert_eq!(removed, [agrees, agrees, whole_region, false, false, false]);
        assert!(operator.screen.borrow().contains("as gone: ci-1, ci-2"), "{}", operator.screen.borrow());
    }
}

#[tokio::test]
async fn it_says_before_it_asks_what_the_deployed_patterns_exclude() {
    for (stacks, clusters, warns) in
        [("*", "*", false), ("eksctl-*", "shop,ci-*", false), ("ci-*", "*", true), ("*", "ci-*", true)]
    {
        let (world, shop, leak) = stuck_shop();
        let settings = Settings {
            stack_name_pattern: stacks.into(),
            cluster_name_pattern: clusters.into(),
            ..Settings::default()
        };
        let screen = Deployment::with(world, settings)
            .laptop()
            .answering(&["n"])
            .run(&format!("fix --stack {}", shop.stack))
            .words();
        assert_eq!(screen.contains(&format!("patterns exclude {leak}, the retry")), warns, "{screen}");
        assert_eq!(screen.contains("-name-pattern 'ci-*'"), warns, "{screen}");
    }
}

#[tokio::test]
async fn a_suggested_command_goes_to_the_same_endpoint() {
    let (world, shop, _) = stuck_shop();
    let ran = Laptop::new(&world)
        .answering(&["n"])
        .run(&format!("fix --stack {} --endpoint-url http://127.0.0.1:1", shop.stack));
    assert!(ran.words().ends_with("--endpoint-url http://127.0.0.1:1"), "{}", ran.words());
}
