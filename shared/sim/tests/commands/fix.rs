use janitor_commands::answer::{Answer, Exit};

use janitor_core::model::resource_type::ROLE;
use janitor_core::ports::Clock;
use janitor_core::report::Outcome;
use janitor_sim::build::EksctlCluster;
use janitor_sim::{Account, Fault, Laptop, World, minutes};

use crate::operator::Scripted;
use crate::{account, changed, named, stuck_shop, words};

async fn fix(operator: &Scripted, world: &World, shop: &EksctlCluster, flags: &[&str]) -> janitor_commands::fix::Fixed {
    operator.fix(&account(world, flags), Some(&named("stack", &shop.stack))).await.unwrap()
}

#[tokio::test]
async fn shows_the_plan_asks_once_and_deletes_the_stack() {
    let (world, shop, leak) = stuck_shop();
    let operator = Scripted::answering(&[true]);
    let fixed = fix(&operator, &world, &shop, &[]).await;
    assert_eq!(*operator.questions.borrow(), ["Do this in account 111122223333, eu-west-1?"]);
    assert_eq!(changed(&world), [leak.clone(), shop.stack.clone()]);
    assert!(!world.account().exists(&shop.stack));
    assert_eq!(fixed.exit(), Ok(Exit::Clear));
    let screen = operator.screen.borrow();
    for part in [&format!("remove   {leak}"), "will be retried", "removing 1 ENI", "retrying the deletion"] {
        assert!(screen.contains(part), "{part}: {screen}");
    }
}

#[tokio::test]
async fn no_changes_nothing() {
    let (world, shop, _) = stuck_shop();
    let fixed = fix(&Scripted::answering(&[false]), &world, &shop, &[]).await;
    assert_eq!(changed(&world), [""; 0]);
    assert!(words(&fixed).contains("stopped before any change"));
    assert_eq!(fixed.exit(), Ok(Exit::InTheWay));
}

#[tokio::test]
async fn with_no_terminal_it_shows_the_plan_and_refuses() {
    let (world, shop, leak) = stuck_shop();
    janitor_sim::Laptop::new(&world).run(&format!("fix --stack {}", shop.stack)).assert(2, &["--yes", &leak]);
    assert_eq!(changed(&world), [""; 0]);
}

#[tokio::test]
async fn a_kind_that_the_plan_did_not_announce_is_asked_about() {
    for agrees in [false, true] {
        let (world, shop, _) = stuck_shop();
        let mut operator = Scripted::answering(&[true, agrees, true]);
        let (later, network) = (world.clone(), shop.network.clone());
        operator.meanwhile = Box::new(move || drop(later.account().classic_service(&network, "shop", "late")));
        fix(&operator, &world, &shop, &[]).await;
        assert_eq!(operator.questions.borrow()[1..], ["Do this too?"]);
        assert!(operator.screen.borrow().contains("this was not in the plan"));
        assert_eq!(world.account().has.balancers.is_empty(), agrees);
        assert_eq!(world.account().exists(&shop.stack), !agrees);
    }
}

#[tokio::test]
async fn more_of_an_announced_kind_is_not_asked_about() {
    let (world, shop, _) = stuck_shop();
    let mut operator = Scripted::answering(&[true]);
    let (later, network) = (world.clone(), shop.network.clone());
    operator.meanwhile = Box::new(move || drop(later.account().leak(&network)));
    assert_eq!(fix(&operator, &world, &shop, &[]).await.reports[0].counts.removed, 2);
}

#[tokio::test]
async fn a_retry_that_the_plan_did_not_announce_is_asked_about() {
    let (world, shop, leak) = stuck_shop();
    let database = world.account().database(&shop.network).id();
    let mut operator = Scripted::answering(&[true, false]);
    let later = world.clone();
    operator.meanwhile = Box::new(move || drop(later.account().has.interfaces.remove(&database)));
    let fixed = fix(&operator, &world, &shop, &[]).await;
    assert!(operator.screen.borrow().contains("No retry"));
    assert_eq!((changed(&world), fixed.exit()), (vec![leak], Ok(Exit::InTheWay)));
}

#[tokio::test]
async fn what_became_protected_while_the_question_was_open_is_kept() {
    let (world, shop, leak) = stuck_shop();
    let mut operator = Scripted::answering(&[true]);
    let later = world.clone();
    operator.meanwhile = Box::new(move || later.account().keep(&leak));
    assert_eq!(fix(&operator, &world, &shop, &[]).await.reports[0].outcome, Outcome::Blocked);
    assert_eq!(changed(&world), [""; 0]);
}

#[tokio::test]
async fn a_stop_ends_it_between_calls_and_the_report_says_what_was_done() {
    let (world, shop, _) = stuck_shop();
    (0..49).for_each(|_| drop(world.account().leak(&shop.network)));
    let operator = Scripted::with_yes();
    let stop = operator.stop.clone();
    world.witness(move |_, _| stop.ask());
    let fixed = fix(&operator, &world, &shop, &[]).await;
    let (made, text) = (changed(&world).len(), words(&fixed));
    assert!((1..=10).contains(&made), "only the batch under way is finished, not {made}");
    assert!(text.contains(&format!("stopped, {made} things removed, {} things to remove", 50 - made)), "{text}");
    assert_eq!(fixed.exit(), Ok(Exit::InTheWay));
}

#[tokio::test]
async fn each_opt_in_permits_its_own_removal_only() {
    for (flag, position) in [("--terminate-orphan-nodes", 0), ("--remove-unowned-interfaces", 1)] {
        let mut aws = Account::new();
        let shop = aws.eksctl_cluster("shop");
        let second = aws.subnet(&shop.network.vpc);
        aws.extend_stack(&shop.stack).with("Subnet1", "AWS::EC2::Subnet", &second.subnet);
        let things = [aws.karpenter_node(&shop.network, "shop", &[]).id(), aws.interface(&second, "spare").id()];
        aws.fail_stack(&shop.stack);
        let world = World::new(aws);
        assert_eq!(fix(&Scripted::answering(&[]), &world, &shop, &[]).await.exit(), Ok(Exit::InTheWay));
        assert_eq!(changed(&world), [""; 0]);
        fix(&Scripted::with_yes(), &world, &shop, &[flag]).await;
        assert_eq!(changed(&world), [things[position].clone()]);
    }
}

#[tokio::test]
async fn the_operators_word_does_not_overrule_eks() {
    let (world, shop, leak) = stuck_shop();
    world.account().cluster(&shop.network, "billing");
    world.account().ingress(&shop.network, "billing", "invoices");
    fix(&Scripted::with_yes(), &world, &shop, &["--cluster-is-gone", "billing"]).await;
    assert_eq!(changed(&world), [leak]);
}

#[tokio::test]
async fn a_denied_read_stops_it_before_any_change() {
    let (world, shop, _) = stuck_shop();
    world.fail("ec2:DescribeVpcEndpoints", Fault::Denied);
    let failure =
        Scripted::with_yes().fix(&account(&world, &[]), Some(&named("stack", &shop.stack))).await.unwrap_err();
    assert!(failure.cause.contains("denied ec2:DescribeVpcEndpoints"), "{failure:?}");
    assert_eq!(changed(&world), [""; 0]);
}

#[tokio::test]
async fn a_denied_removal_is_an_error_that_names_the_action() {
    let (world, shop, _) = stuck_shop();
    world.fail("ec2:DeleteNetworkInterface", Fault::Denied);
    let failure = fix(&Scripted::with_yes(), &world, &shop, &[]).await.exit().unwrap_err();
    assert!(failure.cause.contains("denied ec2:DeleteNetworkInterface"), "{failure:?}");
}

#[tokio::test]
async fn losing_the_session_or_the_network_ends_it_soon_and_still_reports_the_removals() {
    for (fault, cause) in [(Fault::Expired, "session has expired"), (Fault::Throttled, "Throttling")] {
        let (world, shop, leak) = stuck_shop();
        let (began, failing) = (world.now(), world.clone());
        world.witness(move |_, _| failing.fail("", fault));
        let fixed = fix(&Scripted::with_yes(), &world, &shop, &[]).await;
        assert!(fixed.exit().unwrap_err().cause.contains(cause));
        assert!(words(&fixed).contains(&format!("removed {leak}")), "{}", words(&fixed));
        assert!(world.now() < began + minutes(5));
    }
}

#[tokio::test]
async fn a_role_is_freed_only_within_the_pattern() {
    let mut aws = Account::new();
    aws.role("nodes");
    let stack = aws.stack("workers").with("NodeRole", ROLE, "nodes").id();
    aws.attach_policy("nodes", "Extra");
    aws.fail_stack(&stack);
    let (world, operator, stack) = (World::new(aws), Scripted::with_yes(), named("stack", &stack));
    operator.fix(&account(&world, &[]), Some(&stack)).await.unwrap();
    assert_eq!(changed(&world), [""; 0]);
    let fixed = operator.fix(&account(&world, &["--role-name-pattern", "node?"]), Some(&stack)).await.unwrap();
    assert_eq!(fixed.exit(), Ok(Exit::Clear));
    assert!(words(&fixed).contains("aws iam attach-role-policy --role-name nodes"));
}

#[tokio::test]
async fn a_role_is_freed_beside_a_forbidden_region_only_once_the_regions_are_named() {
    let (mut aws, mut far) = (Account::new(), Account::in_region("us-east-2"));
    aws.role("eksctl-shop-NodeRole");
    aws.profile("eksctl-shop-NodeRole", "shop_1234");
    let stack = aws.stack("app").with("NodeRole", ROLE, "eksctl-shop-NodeRole").id();
    aws.fail_stack(&stack);
    far.is_forbidden = true;
    let world = World::new(aws);
    world.add_region(far);
    for (flags, exit) in [(&[][..], Exit::InTheWay), (&["--regions", "eu-west-1"], Exit::Clear)] {
        assert_eq!(changed(&world), [""; 0]);
        let fixed = Scripted::with_yes().fix(&account(&world, flags), Some(&named("stack", "app"))).await.unwrap();
        assert_eq!(fixed.exit(), Ok(exit), "{}", words(&fixed));
    }
    assert!(!world.account().exists(&stack));
}

#[test]
fn no_eni_is_detached_for_the_sake_of_a_vpc_that_its_node_holds_anyway() {
    for (command, detaches) in [
        ("fix --vpc VPC --being-deleted --yes", false),
        ("fix --cluster shop --with-vpc --yes", false),
        ("fix --security-group GROUP --being-deleted --yes", true),
    ] {
        let mut aws = Account::new();
        let network = aws.network();
        aws.eks_group(&network, "shop");
        let (group, node) = (aws.group(&network, "pods").id(), aws.node(&network, "shop", &[]).id());
        let secondary = aws.pod_interface(&network, &node).in_group(&group).id();
        let world = World::new(aws);
        Laptop::new(&world).run(&command.replace("VPC", &network.vpc).replace("GROUP", &group));
        assert_eq!(changed(&world).contains(&secondary), detaches, "{command}");
    }
}
