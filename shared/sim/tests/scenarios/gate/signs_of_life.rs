//! A sign of life beats a dead cluster's tag.

use janitor_sim::{hours, minutes};

use super::*;

#[test]
fn another_accounts_interface_keeps_guardduty() {
    for description in ["Amazon EKS payments", "ELB app/web/1a2b", "VPC Endpoint Interface vpce-0a1b2c3d"] {
        shields(THAT_DOOM_THE_VPC, NO_READ, |s| {
            let (elsewhere, has_veto) = (s.aws.subnet(&s.net.vpc), s.has_veto);
            let mut interface = s.aws.service_interface(&elsewhere, description);
            if has_veto {
                interface.account = Some("444455556666".into());
            }
            s.aws.guardduty(&s.net).endpoint
        });
    }
}

#[test]
fn a_running_node_of_another_cluster() {
    shields(TO_A_SUBNETS_BLOCKER, "ec2:DescribeInstances", |s| {
        let node = s.aws.node(&s.net, if s.has_veto { "shop-v2" } else { "shop" }, &[]).id();
        s.aws.interface(&s.net, &format!("Cilium-CNI ({node})")).tag("io.cilium/cluster-name", "shop").id()
    });
}

#[test]
fn a_balancer_made_over_an_hour_after_the_deletion_began_beside_an_instance() {
    shields(TO_A_THING, NO_READ, |s| {
        s.aws.cluster(&s.net, "shop");
        s.aws.delete_cluster("shop", Caller::User).unwrap();
        s.aws.instance(&s.net, &[]);
        s.aws.wait(hours(1) + minutes(if s.has_veto { 1 } else { -1 }));
        s.aws.ingress(&s.net, "shop", "web").balancer
    });
}

#[test]
fn the_same_when_only_the_stack_shows_that_time() {
    shields(TO_A_SUBNETS_BLOCKER, OWNING_STACK, |s| {
        let shop = s.aws.cdk_cluster_in(&s.net, "shop");
        s.aws.delete_stack(&shop.stack).unwrap();
        s.unheard();
        let elsewhere = s.aws.subnet(&s.net.vpc);
        s.aws.instance(&elsewhere, &[]);
        s.aws.wait(hours(if s.has_veto { 2 } else { 0 }));
        s.aws.ingress(&s.net, "shop", "web").balancer
    });
}
