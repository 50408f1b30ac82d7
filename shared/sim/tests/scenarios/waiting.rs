//! The janitor waits for what will come, and for nothing else.

use janitor_core::model::ComponentKind;
use janitor_core::model::resource_type::*;
use janitor_core::report::{Outcome, Status};
use janitor_core::settings::Settings;
use janitor_sim::{Account, Caller, Deployment, Fault, hours, minutes};

use crate::support::*;

#[test]
fn what_a_service_has_left_detached_for_half_an_hour_is_kept_with_the_command() {
    for description in ["AWS Lambda VPC ENI-resize", "ELB app/gone/1a2b", "Amazon EKS gone"] {
        let (mut aws, net, group, stack) = group_stack();
        let interface = aws.interface(&net, description).in_group(&group).with(|it| it.requester_managed = true).id();
        let janitor = fix(aws, &stack);
        janitor.assert_kept(&interface, "abandoned");
        let report = janitor.report();
        assert!((minutes(30)..minutes(32)).contains(&(report.finished_at - report.opened_at)), "{description}");
        assert!(janitor.notices().contains("delete-network-interface"));
    }
}

#[test]
fn a_control_plane_interface_goes_only_if_it_is_detached_unmanaged_and_a_dead_clusters() {
    for (is_proved, is_managed, is_attached, goes) in [
        (true, false, false, true),
        (false, false, false, false),
        (true, true, false, false),
        (true, false, true, false),
    ] {
        let (mut aws, net, group, stack) = group_stack();
        if is_proved {
            aws.eks_group(&net, "shop");
        }
        let interface = match is_attached {
            true => aws.service_interface(&net, "Amazon EKS shop"),
            false => aws.interface(&net, "Amazon EKS shop"),
        };
        let interface = interface.in_group(&group).with(|it| it.requester_managed = is_managed).id();
        assert_eq!(fix(aws, &stack).changed().contains(&interface), goes, "{is_proved} {is_managed} {is_attached}");
    }
}

#[test]
fn a_live_clusters_detached_control_plane_interface_stays() {
    let (mut aws, net, group, stack) = group_stack();
    aws.cluster(&net, "shop");
    aws.interface(&net, "Amazon EKS shop").in_group(&group);
    fix(aws, &stack).assert_changed([]);
}

#[test]
fn a_controller_that_is_refused_for_ever_hears_once_after_twenty_minutes_at_little_cost() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.has.subnets.clear();
    let table = aws.component(&net, ComponentKind::RouteTable);
    for minute in 0..180 {
        let vpc = net.vpc.clone();
        aws.after(minutes(minute), move |aws| drop(aws.delete_vpc(&vpc, Caller::User)));
    }
    let janitor = run(aws);
    janitor.assert_kept(&table, "never-removed");
    let report = janitor.report();
    assert!((minutes(20)..minutes(22)).contains(&(report.finished_at - report.opened_at)));
    assert!(janitor.calls_of("ec2:") < 400, "{} calls", janitor.calls_of("ec2:"));
}

#[test]
fn a_role_waits_for_the_node_that_the_clusters_job_will_end() {
    for terminate_orphan_nodes in [true, false] {
        let mut aws = Account::new();
        let net = aws.network();
        let group = aws.cluster(&net, "shop");
        let (node, role) = (aws.karpenter_node(&net, "shop", &[&group]).id(), aws.role("eksctl-karpenter").id());
        let profile = aws.karpenters_profile(&role, "shop");
        aws.has.instance_profiles.insert(node.clone(), profile);
        let stack = aws.stack("karpenter").with("Role", ROLE, &role).id();
        aws.delete_cluster("shop", Caller::User).unwrap();
        aws.set_resource_status(&stack, "Role", "DELETE_FAILED", "must remove roles from instance profile first");
        aws.set_stack_status(&stack, "DELETE_FAILED", "The following resource(s) failed to delete: [Role]. ");
        let janitor = run_with(aws, Settings { terminate_orphan_nodes, ..Settings::default() });
        let needs_nobody = janitor.reports().iter().all(|it| it.outcome == Outcome::Resolved);
        assert_eq!((needs_nobody, janitor.account().exists(&stack)), (terminate_orphan_nodes, !terminate_orphan_nodes));
    }
}

#[test]
fn a_vpc_waits_for_a_group_that_another_stacks_job_is_freeing() {
    let (mut aws, net, network) = vpc_stack();
    let group = aws.group(&net, "nodes").id();
    let nodes = aws.stack("nodes").with("Group", GROUP, &group).id();
    let slow = aws.service_interface(&net, "AWS Lambda VPC ENI-resize").in_group(&group).id();
    aws.after(hours(1), move |aws| drop(aws.has.interfaces.remove(&slow)));
    [&nodes, &network].into_iter().for_each(|stack| aws.delete_stack(stack).unwrap());
    let janitor = run(aws);
    janitor.assert_gone(&network);
    assert!(janitor.reports().iter().all(|it| it.outcome == Outcome::Resolved), "{}", janitor.notices());
}

#[test]
fn one_blocker_is_one_notice_however_many_refused_calls_lead_to_it() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.eks_group(&net, "shop");
    let (gateway, service) = (aws.gateway(&net), aws.classic_service(&net, "shop", "web"));
    aws.delete_subnet(&net.subnet, Caller::User).unwrap_err();
    aws.detach_gateway(&gateway, Caller::User).unwrap_err();
    let mut janitor = Deployment::new(aws);
    janitor.world().fail("elasticloadbalancing:DeleteLoadBalancer", Fault::Denied);
    janitor.settle();
    let report = janitor.report();
    assert!(
        report.headline.starts_with("cluster shop, ") && report.subject().starts_with("[111122223333] "),
        "{report}"
    );
    assert_eq!(report.begun_by.as_deref(), Some("arn:aws:sts::111122223333:assumed-role/deployer/session"));
    assert!(janitor.item(&service.balancer, Status::Kept).reason.ends_with("no policy allows the action"));
}
