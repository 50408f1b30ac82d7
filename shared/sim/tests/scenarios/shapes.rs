//! What real controllers and EKS leave, in shapes that are easily misread.

use janitor_core::model::ClusterName;
use janitor_core::report::Status;
use janitor_sim::{Account, Caller, Laptop, World};

use crate::support::*;

#[test]
fn auto_modes_gateway_and_the_controllers_frontend_balancer_go_and_a_bare_cluster_tag_does_not() {
    for (tags, goes) in [
        ([("eks:eks-cluster-name", "shop"), ("gateway.eks.amazonaws.com.alb/stack", "web/edge")], true),
        ([("eks:eks-cluster-name", "shop"), ("gateway.eks.amazonaws.com.nlb/stack", "web/edge")], true),
        ([("elbv2.k8s.aws/cluster", "shop"), ("ingress.k8s.aws/resource", "FrontendNlb")], true),
        ([("eks:eks-cluster-name", "shop"), ("team", "web")], false),
    ] {
        let mut aws = Account::new();
        let net = aws.network();
        aws.cluster(&net, "shop");
        let balancer = aws.tagged_ingress(&net, "network", "edge", &tags).balancer;
        aws.delete_cluster("shop", Caller::User).unwrap();
        assert_eq!(run(aws).changed().contains(&balancer), goes, "{tags:?}");
    }
}

#[test]
fn a_frontend_balancer_goes_before_the_one_behind_it_and_stays_if_that_does() {
    for is_kept in [false, true] {
        let mut aws = Account::new();
        let net = aws.network();
        aws.cluster(&net, "shop");
        let behind = aws.ingress(&net, "shop", "web");
        let front = aws.tagged_ingress(
            &net,
            "network",
            "web-nlb",
            &[("elbv2.k8s.aws/cluster", "shop"), ("ingress.k8s.aws/stack", "default/web")],
        );
        aws.has.target_groups.get_mut(&front.targets).unwrap().fronts_balancer = true;
        aws.register(&front.targets, &behind.balancer, false);
        is_kept.then(|| aws.keep(&behind.balancer));
        aws.delete_cluster("shop", Caller::User).unwrap();
        let janitor = run(aws);
        let balancers: Vec<_> = janitor.changed().into_iter().filter(|it| it.contains(":loadbalancer/")).collect();
        assert_eq!(
            balancers,
            if is_kept { vec![] } else { vec![front.balancer, behind.balancer] },
            "{}",
            janitor.notices()
        );
    }
}

#[test]
fn ciliums_own_name_for_a_cluster_invents_none() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let node = aws.node(&net, "shop", &[]).id();
    aws.interface(&net, &format!("Cilium-CNI ({node})")).tag("io.cilium/cluster-name", "default");
    Laptop::new(&World::new(aws)).run("scan").assert(0, &["no leftovers"]).assert_lacks(&["default"]);
}

#[test]
fn a_remote_access_group_that_eks_left_is_named_as_ekss_even_when_the_vpc_is_being_deleted() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let nodes = aws.nodegroup(&net, "shop", "workers");
    aws.shut_down(&nodes.node);
    aws.has.nodegroups.clear();
    aws.delete_cluster("shop", Caller::User).unwrap();
    aws.wait_while(|_| true);
    let ran = Laptop::new(&World::new(aws)).run(&format!("explain --vpc {} --being-deleted --json", net.vpc));
    let item = ran.reports()[0].items.iter().find(|it| it.id == nodes.remote_access_group).cloned().unwrap();
    assert!(
        item.status == Status::Kept
            && item.what.contains("EKS")
            && item.next.unwrap().command.unwrap().contains("delete-security-group")
    );
}

#[test]
fn a_nodes_detached_primary_interface_is_tied_to_its_cluster() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let node = aws.forgotten_node();
    let primary = aws.interface(&net, "").of_cluster("shop").tag("node.k8s.amazonaws.com/instance_id", &node).id();
    aws.delete_cluster("shop", Caller::User).unwrap();
    let janitor = run(aws);
    assert_eq!(janitor.item(&primary, Status::Kept).cluster.as_deref(), Some(ClusterName::new("shop")));
}
