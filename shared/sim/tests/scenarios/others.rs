//! Rows 10 and 11: what AWS releases by itself, and what is somebody else's.

use janitor_core::model::ComponentKind;
use janitor_core::model::resource_type::CLUSTER;
use janitor_core::report::{Outcome, Status};
use janitor_sim::build::Network;
use janitor_sim::{Account, Caller, minutes};

use crate::support::*;

/// `hold` puts something in the stack's way, and returns what begins its release. The janitor must only wait.
#[track_caller]
fn assert_outwaited<Release: FnOnce(&mut Account)>(hold: impl FnOnce(&mut Account, &Network, &str) -> Release) {
    let (mut aws, net, group, stack) = group_stack();
    let release = hold(&mut aws, &net, &group);
    aws.fail_stack(&stack);
    release(&mut aws);
    let janitor = run(aws);
    janitor.assert_changed([&stack]);
    janitor.assert_gone(&stack);
}

#[test]
fn an_ending_instance_is_outwaited() {
    assert_outwaited(|aws, net, group| {
        let instance = aws.instance(net, &[group]).id();
        move |aws: &mut Account| aws.shut_down(&instance)
    });
}

#[test]
fn a_running_node_of_a_deleting_nodegroup_is_outwaited() {
    assert_outwaited(|aws, net, group| {
        aws.cluster(net, "shop");
        let workers = aws.nodegroup(net, "shop", "workers");
        aws.pod_interface(net, &workers.node).in_group(group);
        move |aws: &mut Account| aws.delete_nodegroup(&workers.id, Caller::User).unwrap()
    });
}

#[test]
fn a_deleted_balancers_interface_is_outwaited() {
    assert_outwaited(|aws, net, group| {
        let balancer = aws.balancer(net, "application", "edge", &[group]).id();
        move |aws: &mut Account| aws.delete_balancer(&balancer).unwrap()
    });
}

#[test]
fn a_deleted_endpoints_interface_is_outwaited() {
    assert_outwaited(|aws, net, group| {
        let endpoint = aws.endpoint(net, "sts", &[group]).id();
        move |aws: &mut Account| aws.delete_endpoint(&endpoint).unwrap()
    });
}

#[test]
fn an_ending_control_plane_is_outwaited() {
    assert_outwaited(|aws, net, group| {
        aws.cluster(net, "shop");
        aws.has.interfaces.values_mut().for_each(|it| it.groups.push(group.into()));
        |aws: &mut Account| aws.delete_cluster("shop", Caller::User).unwrap()
    });
}

#[test]
fn lambdas_interface_is_outwaited() {
    assert_outwaited(|aws, net, group| {
        let id = aws.service_interface(net, "AWS Lambda VPC ENI-resize").in_group(group).id();
        |aws: &mut Account| aws.after(minutes(20), move |aws| drop(aws.has.interfaces.remove(&id)))
    });
}

#[test]
fn an_updating_cluster_is_outwaited() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    aws.set_cluster_status("shop", "UPDATING");
    aws.after(minutes(10), |aws| aws.set_cluster_status("shop", "ACTIVE"));
    let stack = aws.stack("app").with("ControlPlane", CLUSTER, "shop").id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([&stack]);
    janitor.assert_gone("shop");
}

#[test]
fn a_clusters_deleting_nodegroup_is_outwaited() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let workers = aws.nodegroup(&net, "shop", "workers");
    aws.delete_nodegroup(&workers.id, Caller::User).unwrap();
    let stack = aws.stack("app").with("ControlPlane", CLUSTER, "shop").id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([&stack]);
    janitor.assert_gone("shop");
}

#[test]
fn a_nodegroup_or_fargate_profile_that_nobody_is_deleting_is_kept() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    aws.nodegroup(&net, "shop", "workers");
    aws.has.fargate_profiles.insert("shop".into(), vec!["jobs".into()]);
    let stack = aws.stack("app").with("ControlPlane", CLUSTER, "shop").id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([]);
    janitor.assert_kept("shop/workers", "nodegroup-alive");
    janitor.assert_kept("shop/jobs", "never-removed");
}

#[test]
fn a_cluster_whose_deletion_eks_refuses_for_a_fargate_profile_gets_a_notice_that_names_it() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    aws.has.fargate_profiles.insert("shop".into(), vec!["jobs".into()]);
    aws.delete_cluster("shop", janitor_sim::Caller::User).unwrap_err();
    let janitor = run(aws);
    janitor.assert_changed([]);
    assert!(janitor.notices().contains("--fargate-profile-name jobs"), "{}", janitor.notices());
}

#[test]
fn a_services_interface_is_kept_and_its_owner_named() {
    let (mut aws, net, stack) = vpc_stack();
    let owners = [
        ("RDSNetworkInterface", "an RDS database"),
        ("EFS mount target for fs-0a1b2c3d (fsmt-0a1b2c3d)", "an EFS file system (fs-0a1b2c3d)"),
        ("Interface for NAT Gateway nat-0a1b2c3d", "a NAT gateway (nat-0a1b2c3d)"),
        ("Network Interface for Transit Gateway Attachment tgw-attach-0a1b2c3d", "a transit gateway attachment"),
        ("a service that is not invented yet", "an AWS service"),
    ];
    let interfaces = owners.map(|(description, owner)| (aws.service_interface(&net, description).id(), owner));
    let janitor = fix(aws, &stack);
    for (id, owner) in interfaces {
        janitor.assert_kept(&id, "service-owned");
        assert!(janitor.item(&id, Status::Kept).reason.contains(owner), "{}", janitor.notices());
    }
}

#[test]
fn a_persons_instance_is_kept_and_named() {
    let (mut aws, net, group, stack) = group_stack();
    let bastion = aws.instance(&net, &[&group]).tag("Name", "bastion").id();
    let janitor = fix(aws, &stack);
    janitor.assert_kept(&bastion, "instance-alive");
    assert_eq!(janitor.item(&bastion, Status::Kept).what, "instance \"bastion\"");
}

#[test]
fn what_holds_a_vpc_without_an_interface_is_named_and_prevents_the_retry() {
    use ComponentKind::*;
    let (mut aws, net, stack) = vpc_stack();
    let kinds = [RouteTable, NetworkAcl, InternetGateway, EgressOnlyGateway, VpnGateway, Peering, TransitAttachment];
    let mut holders = kinds.map(|kind| aws.component(&net, kind)).to_vec();
    holders.push(aws.subnet(&net.vpc).subnet);
    let leak = aws.leak(&net).id();
    let janitor = fix(aws, &stack);
    janitor.assert_changed([&leak]);
    holders.iter().for_each(|id| janitor.assert_kept(id, "never-removed"));
    assert_eq!(janitor.report().outcome, Outcome::Blocked);
}

#[test]
fn a_dead_clusters_volumes_are_listed_and_stay() {
    let (mut aws, net, stack) = vpc_stack();
    aws.eks_group(&net, "shop");
    let orders = aws.volume("shop", "orders", 100).id();
    aws.volume("shop-2", "orders", 5);
    let janitor = fix(aws, &stack);
    let listed: Vec<_> = janitor.report().volumes.into_iter().map(|it| (it.id, it.size_gib)).collect();
    assert_eq!(listed, [(orders.clone(), 100)]);
    assert!(janitor.account().exists(&orders));
}
