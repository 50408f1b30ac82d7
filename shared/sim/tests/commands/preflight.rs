use janitor_commands::answer::{Answer, Exit};
use janitor_commands::preflight::{self, Preflight};
use janitor_core::model::resource_type::{CDK_CLUSTER, CLUSTER, ROLE};
use janitor_core::report::Item;
use janitor_sim::Laptop;
use janitor_sim::{Account, Fault, World};

use crate::{account, changed, named, words};

async fn preflight(world: &World, with_vpc: bool) -> Preflight {
    let context = account(world, if with_vpc { &["--with-vpc"] } else { &[] });
    preflight::run(&context, &Laptop::new(world).clusters, &named("cluster", "shop")).await.unwrap()
}

#[track_caller]
fn assert_lists<const N: usize>(items: &[Item], mut expected: [&String; N]) {
    let mut ids: Vec<_> = items.iter().map(|item| &item.id).collect();
    ids.sort();
    expected.sort();
    assert_eq!(ids, expected, "{items:#?}");
}

#[tokio::test]
async fn a_cluster_with_only_what_eksctl_made_passes() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&shop, "workers");
    aws.pod_interface(&shop.network, &workers.node).in_group(&workers.group);
    aws.rule(&shop.shared_group, &workers.group);
    aws.nodegroup(&shop.network, "shop", "managed");
    aws.auto_mode_node(&shop.network, "shop", &[&shop.eks_group]);
    let auto_mode = [("eks:eks-cluster-name", "shop"), ("ingress.eks.amazonaws.com/stack", "web/front")];
    aws.tagged_ingress(&shop.network, "application", "front", &auto_mode);
    [&shop.stack, &workers.stack].into_iter().for_each(|stack| aws.protect(stack));
    let answer = preflight(&World::new(aws), false).await;
    assert_eq!(answer.exit(), Ok(Exit::Clear), "{}", words(&answer));
    assert_eq!(answer.stacks, ["eksctl-shop-cluster", "eksctl-shop-nodegroup-workers"]);
}

#[tokio::test]
async fn splits_what_the_janitor_would_clear_from_what_needs_a_person() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let (network, workers) = (&shop.network, aws.eksctl_nodegroup(&shop, "workers"));
    let front = aws.ingress(network, "shop", "front");
    aws.register(&front.targets, &workers.node, true);
    let karpenter = aws.karpenter_node(network, "shop", &[&shop.eks_group]).id();
    let guardduty = aws.guardduty(network);
    let orders = aws.group(network, "orders").id();
    let (database, rule) = (aws.database(network).in_group(&orders).id(), aws.rule(&orders, &workers.group).id());
    let volume = aws.volume("shop", "data", 100).with(|it| it.in_use = true).id();
    let world = World::new(aws);

    let answer = preflight(&world, false).await;
    assert_lists(&answer.needs_person, [&karpenter, &database, &orders]);
    assert_lists(&answer.janitor_clears, [&front.balancer, &front.group, &front.targets, &rule]);
    assert_lists(&answer.janitor_clears_afterwards, [&guardduty.endpoint, &guardduty.group, &shop.eks_group]);
    assert_eq!((&answer.volumes[0].id, answer.exit(), changed(&world)), (&volume, Ok(Exit::InTheWay), vec![]));
    let text = words(&answer);
    assert!(!text.contains("shop is gone") && !text.contains("terminate-instances"), "the cluster lives: {text}");
}

#[tokio::test]
async fn with_no_stack_the_vpc_counts_only_when_it_is_said_to_go() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    let nodes = aws.group(&network, "shop-node").owned_by("shop").id();
    aws.node(&network, "shop", &[&nodes]).tag("aws:autoscaling:groupName", "shop-nodes");
    aws.gateway(&network);
    aws.service_interface(&network, "Interface for NAT Gateway nat-0123456789abcdef0");
    let guardduty = aws.guardduty(&network);
    let world = World::new(aws);
    assert_eq!(preflight(&world, false).await.exit(), Ok(Exit::Clear));
    let answer = preflight(&world, true).await;
    assert_lists(&answer.janitor_clears, [&guardduty.endpoint, &guardduty.group]);
    assert_lists(&answer.needs_person, []);

    let orders = world.account().group(&network, "orders").id();
    let rule = world.account().rule(&orders, &nodes).id();
    assert_lists(&preflight(&world, false).await.janitor_clears, [&rule]);
}

#[tokio::test]
async fn a_neighbours_things_count_only_if_the_vpc_goes() {
    for owns_vpc in [false, true] {
        let mut aws = Account::new();
        let mut network = aws.network();
        match owns_vpc {
            true => network = aws.eksctl_cluster("shop").network,
            false => drop(aws.eksctl_cluster_in(&network, "shop")),
        }
        aws.cluster(&network, "billing");
        aws.ingress(&network, "billing", "invoices");
        let answer = preflight(&World::new(aws), false).await;
        assert_eq!(words(&answer).contains("cluster billing is alive"), owns_vpc);
        assert_lists(&answer.janitor_clears, []);
    }
}

#[tokio::test]
async fn protections_and_a_nodegroup_outside_the_stack_need_a_person() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    let stack = aws.stack("platform").with("Cluster", CLUSTER, "shop").id();
    aws.nodegroup(&network, "shop", "extra");
    ["shop", &stack].into_iter().for_each(|id| aws.protect(id));
    let answer = preflight(&World::new(aws), false).await;
    assert_lists(&answer.needs_person, [&"shop".into(), &"platform".into(), &"shop/extra".into()]);
}

#[tokio::test]
async fn the_keep_tag_moves_a_thing_to_the_person() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let front = aws.classic_service(&shop.network, "shop", "front");
    aws.keep(&front.balancer);
    let answer = preflight(&World::new(aws), false).await;
    assert_lists(&answer.needs_person, [&front.balancer]);
    assert_lists(&answer.janitor_clears, []);
}

#[tokio::test]
async fn a_missing_cluster_or_a_denied_read_is_no_all_clear() {
    let world = World::new(Account::new());
    let cause = async |text| {
        Laptop::new(&world).run_beside_others(&format!("preflight --cluster {text}")).await.assert(2, &[]).words()
    };
    assert!(cause("shop").await.contains("EKS has no cluster shop"));
    world.account().eksctl_cluster("shop");
    assert!(cause("arn:aws:eks:eu-west-1:999999999999:cluster/shop").await.contains("account 999999999999"));
    world.fail("ec2:DescribeVolumes", Fault::Denied);
    assert!(cause("shop").await.contains("denied ec2:DescribeVolumes"));
}

#[tokio::test]
async fn cdks_cluster_goes_with_its_stack_whatever_else_has_its_name() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    aws.role("shop");
    (0..4).for_each(|n| drop(aws.stack(&format!("roles-{n}")).with("Role", ROLE, "shop")));
    aws.stack("platform").with("Cluster", CDK_CLUSTER, "shop").network(&network);
    let answer = preflight(&World::new(aws), false).await;
    assert_eq!((&answer.stacks[..], answer.with_vpc), (&["platform".to_owned()][..], true));
    assert_eq!(answer.exit(), Ok(Exit::Clear), "{}", words(&answer));
}

#[tokio::test]
async fn what_would_stay_outside_the_vpc_is_priced_and_gets_no_command() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    aws.has.clusters.get_mut("shop").unwrap().issuer = Some("https://oidc.eks.eu-west-1.amazonaws.com/id/A1".into());
    let [own, _] = ["A1", "B2"].map(|issuer| aws.oidc_provider("eu-west-1", issuer).id());
    let logs = aws.log_group("/aws/eks/shop/cluster", 100).id();
    aws.snapshot("shop-2", 10);
    let world = World::new(aws);
    world.fail("ec2:DescribeAddresses", Fault::Denied);

    let answer = preflight(&world, false).await;
    assert_eq!(answer.leftovers.things.iter().map(|it| &it.id).collect::<Vec<_>>(), [&logs, &own]);
    let text = words(&answer);
    assert!(text.contains("about $3.00 a month") && text.contains("Not checked: addresses"), "{text}");
    assert!(!text.contains("delete-"), "the cluster still uses them: {text}");
    assert_eq!(answer.exit(), Ok(Exit::Clear));
}

#[tokio::test]
async fn its_commands_go_to_the_same_account() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    aws.database(&shop.network);
    let world = World::new(aws);
    let laptop = Laptop::new(&world);
    let answer = preflight::run(&account(&world, &["--profile", "ci"]), &laptop.clusters, &named("cluster", "shop"))
        .await
        .unwrap();
    let commands: Vec<_> = answer.needs_person.iter().filter_map(|it| it.next.as_ref()?.command.as_ref()).collect();
    assert!(!commands.is_empty() && commands.iter().all(|it| it.ends_with("--profile ci")), "{commands:?}");

    laptop
        .run("preflight --cluster gone --profile ci")
        .assert(2, &["explain --cluster gone --region eu-west-1 --profile ci"]);
}

#[test]
fn it_takes_the_permits_and_the_deployment_that_fix_takes() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let node = aws.karpenter_node(&shop.network, "shop", &[&shop.eks_group]).id();
    let laptop = Laptop::new(&World::new(aws));
    assert_eq!(laptop.run("preflight --cluster shop --json").json()["needsPerson"][0]["id"], *node);
    let permitted = laptop.run("preflight --cluster shop --json --terminate-orphan-nodes --deployment none").json();
    assert_eq!(permitted["needsPerson"], serde_json::json!([]));
}

#[test]
fn a_bastion_that_only_uses_the_clusters_group_is_to_be_taken_off_it() {
    let mut aws = Account::new();
    let network = aws.network();
    let group = aws.cluster(&network, "shop");
    let bastion = aws.instance(&network, &[&group]).id();
    let ran = Laptop::new(&World::new(aws)).run("preflight --cluster shop");
    ran.assert(1, &[&bastion, "modify-network-interface-attribute"]).assert_lacks(&["terminate-instances"]);
}

#[test]
fn it_names_a_capability_a_private_endpoint_and_a_controller_with_no_node() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    aws.ingress(&network, "shop", "front");
    aws.has.clusters.get_mut("shop").unwrap().is_private = true;
    aws.has.capabilities.insert("shop".into(), vec!["argo".into()]);
    let ran = Laptop::new(&World::new(aws)).run("preflight --cluster shop");
    ran.assert(1, &["argo EKS capability", "endpoint is private", "no node to run", "objects were not read"])
        .assert_lacks(&["eks-janitor drain"]);
}
