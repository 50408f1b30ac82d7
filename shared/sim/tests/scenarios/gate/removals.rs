//! The questions that a removal in a VPC must pass.

use janitor_core::model::Interface;
use janitor_core::model::resource_type::*;
use janitor_sim::build::ManagedNodes;

use super::*;

impl Scene {
    fn balancer(&mut self) -> String {
        self.aws.ingress(&self.net, "shop", "web").balancer
    }

    /// The interface of a balancer, an endpoint or an instance.
    fn interface_of(&mut self, owner: &str) -> &mut Interface {
        let path = owner.rsplit(":loadbalancer/").next().unwrap();
        let mut all = self.aws.has.interfaces.values_mut();
        all.find(|it| it.description.ends_with(path) || it.instance() == Some(owner)).unwrap()
    }

    /// A leak that nothing ties to anybody but its terminated node, and that node.
    fn leak_and_node(&mut self) -> (String, String) {
        let node = self.aws.terminated_node().id();
        (self.aws.cni_interface(&self.net, &node).in_group(&self.group).id(), node)
    }

    /// A nodegroup of the living cluster `prod`, and a leak that holds its remote access group.
    fn nodegroup_with_leak(&mut self) -> (ManagedNodes, String) {
        self.aws.cluster(&self.net, "prod");
        let nodes = self.aws.nodegroup(&self.net, "prod", "workers");
        let leak = self.leak_in(&nodes.remote_access_group);
        (nodes, leak)
    }

    /// An attached interface that holds the group of `app` and a subnet of its own, and its node.
    fn spare_interface(&mut self) -> (String, String) {
        let elsewhere = self.aws.subnet(&self.net.vpc);
        let node = self.aws.node(&elsewhere, "shop", &[]).id();
        (self.aws.pod_interface(&self.net, &node).in_group(&self.group).id(), node)
    }

    fn karpenter_node(&mut self) -> String {
        self.aws.karpenter_node(&self.net, "shop", &[&self.group]).id()
    }

    /// A rule that names a group of `shop`'s controller. Returns it, the group that has it, and the one that it names.
    fn rule(&mut self) -> [String; 3] {
        let (holder, named) = (self.new_group(), self.aws.ingress(&self.net, "shop", "web").group);
        [self.aws.rule(&holder, &named).id(), holder, named]
    }
}

#[test]
fn a_things_own_tag() {
    let things: [fn(&mut Scene) -> String; 8] = [
        Scene::leak,
        Scene::balancer,
        Scene::karpenter_node,
        |s| s.spare_interface().0,
        |s| {
            let ingress = s.aws.ingress(&s.net, "shop", "web");
            s.aws.delete_balancer(&ingress.balancer).unwrap();
            ingress.targets
        },
        |s| s.aws.ingress(&s.net, "shop", "web").group,
        |s| s.aws.guardduty(&s.net).endpoint,
        |s| s.rule()[0].clone(),
    ];
    let ways: [&[Way]; 8] = [
        TO_A_THING,
        TO_A_SUBNETS_BLOCKER,
        THAT_DOOM_SOMETHING,
        &[GroupsStack, NetworksStack],
        TO_A_VPCS_BLOCKER,
        TO_A_VPCS_BLOCKER,
        THAT_DOOM_THE_VPC,
        TO_A_VPCS_BLOCKER,
    ];
    for (make, ways) in things.into_iter().zip(ways) {
        shields(ways, NO_READ, |s| {
            let id = make(s);
            s.keep(&id);
            id
        });
    }
}

#[test]
fn the_vpcs_tag() {
    shields(TO_A_SUBNETS_BLOCKER, VPCS, |s| {
        s.keep(&s.net.vpc.clone());
        s.balancer()
    });
}

#[test]
fn the_vpcs_stack_once_its_deletion_has_begun() {
    shields(
        &[
            GroupsStack,
            Neighbour,
            RefusedSubnet,
            RefusedVpc,
            RequestForGroup,
            RequestForVpc,
            RequestForCluster,
            CommandForVpc,
            CommandForCluster,
        ],
        STACKS,
        |s| {
            let stack = s.failed_stack_with(VPC, &s.net.vpc.clone());
            s.keep(&stack);
            s.leak()
        },
    );
}

#[test]
fn the_subnets_stack_once_its_deletion_has_begun() {
    shields(
        &[
            GroupsStack,
            Neighbour,
            RefusedSubnet,
            RefusedVpc,
            RequestForGroup,
            RequestForVpc,
            RequestForCluster,
            CommandForVpc,
            CommandForCluster,
        ],
        STACKS,
        |s| {
            let stack = s.failed_stack_with(SUBNET, &s.net.subnet.clone());
            s.protect(&stack);
            s.leak()
        },
    );
}

#[test]
fn the_gateways_stack_once_its_deletion_has_begun() {
    shields(TO_A_SUBNETS_BLOCKER, OWNING_STACK, |s| {
        let stack = s.failed_stack_with(ATTACHMENT, &format!("IGW|{}", s.net.vpc));
        s.keep(&stack);
        s.balancer()
    });
}

#[test]
fn a_held_groups_stack_once_its_deletion_has_begun() {
    shields(TO_A_LEAK, STACKS, |s| {
        let group = s.shielding_group();
        s.leak_in(&group)
    });
}

#[test]
fn a_stacks_name() {
    shields(TO_A_LEAK, NO_READ, |s| {
        let group = s.new_group();
        s.failed_stack_with(GROUP, &group);
        s.settings.stack_name_pattern = if s.has_veto { "app, network,their" } else { "app, network,their?" }.into();
        s.leak_in(&group)
    });
}

#[test]
fn a_refused_deletion() {
    shields(TO_A_LEAK, "cloudformation:ListStackResources", |s| {
        let group = s.new_group();
        let stack = s.failed_stack_with(GROUP, &group);
        let reason = if s.has_veto { FORBIDDEN } else { "resource has a dependent object" };
        s.aws.set_resource_status(&stack, "It", DELETE_FAILED, reason);
        s.leak_in(&group)
    });
}

#[test]
fn a_refusal_that_only_the_stack_or_its_nested_stack_tells_of() {
    for is_nested in [false, true] {
        shields(TO_A_LEAK, NO_READ, |s| {
            let (group, nested) = (s.new_group(), s.aws.stack("nested").id());
            let stack = s.failed_stack_with(GROUP, &group);
            s.aws.extend_stack(&stack).with("AccessDeniedAlarms", STACK, &nested);
            let reason = match s.has_veto {
                true => "Role arn:aws:iam::111122223333:role/deployer is invalid or cannot be assumed",
                false => "The following resource(s) failed to delete: [AccessDeniedAlarm]. ",
            };
            match is_nested {
                true => s.aws.set_resource_status(&stack, "AccessDeniedAlarms", DELETE_FAILED, reason),
                false => s.aws.set_stack_status(&stack, DELETE_FAILED, reason),
            }
            s.aws.events.clear();
            s.leak_in(&group)
        });
    }
}

#[test]
fn a_nodegroups_health_issue_is_a_refusal_only_if_it_is_about_the_deletion() {
    let issue = |s: &Scene| match s.has_veto {
        true => "AccessDenied: User deployer is not authorized to perform: autoscaling:DeleteAutoScalingGroup",
        false => "AccessDenied: Your worker nodes do not have access to the cluster",
    };
    shields(TO_A_LEAK, NODEGROUPS, |s| {
        let ((_, leak), issues) = (s.nodegroup_with_leak(), vec![issue(s).into()]);
        let nodegroup = s.aws.has.nodegroups.get_mut("prod/workers").unwrap();
        (nodegroup.status, nodegroup.issues) = (DELETE_FAILED.into(), issues);
        leak
    });
    shields(TO_A_LEAK, NO_READ, |s| {
        let ((_, leak), why) = (s.nodegroup_with_leak(), if s.has_veto { FORBIDDEN } else { "DependencyViolation" });
        let nodegroup = s.aws.has.nodegroups.get_mut("prod/workers").unwrap();
        (nodegroup.status, nodegroup.issues) = (DELETE_FAILED.into(), vec![format!("InternalFailure: {why}")]);
        leak
    });
    for (start, is_quoted) in [("Issues: [{Code: ", true), ("Issue(Code=", true), ("", false)] {
        shields(TO_A_LEAK, NO_READ, |s| {
            let (_, leak) = s.nodegroup_with_leak();
            let stack = s.failed_stack_with(NODEGROUP, "prod/workers");
            let reason = if is_quoted || s.has_veto { format!("{start}{}", issue(s)) } else { "Timed out".into() };
            s.aws.set_resource_status(&stack, "It", DELETE_FAILED, &reason);
            leak
        });
    }
}

#[test]
fn a_nested_stack_beside_the_held_one() {
    shields(TO_A_LEAK, NO_READ, |s| {
        let (group, nested) = (s.new_group(), s.aws.stack("nested").id());
        let stack = s.failed_stack_with(GROUP, &group);
        s.aws.extend_stack(&stack).with("Nested", STACK, &nested);
        s.keep(&nested);
        s.leak_in(&group)
    });
}

#[test]
fn the_root_above_a_standing_stack() {
    shields(TO_A_VPCS_BLOCKER, STACKS, |s| {
        let [rule, holder, _] = s.rule();
        let nested = s.stack_with(GROUP, &holder);
        let root = s.aws.stack("platform").with("Nested", STACK, &nested).id();
        s.keep(&root);
        rule
    });
}

#[test]
fn the_name_of_a_cluster_in_its_tags() {
    shields(
        &[NetworksStack, RefusedSubnet, RefusedVpc, RequestForVpc, CommandForVpc, CommandForCluster],
        NO_READ,
        |s| {
            s.leave_out_prod();
            s.aws.leak(&s.net).of_cluster("prod").id()
        },
    );
}

#[test]
fn the_name_of_a_control_planes_cluster() {
    shields(
        &[NetworksStack, RefusedSubnet, RefusedVpc, RequestForVpc, CommandForVpc, CommandForCluster],
        NO_READ,
        |s| {
            s.leave_out_prod();
            s.aws.eks_group(&s.net, "prod");
            s.aws.interface(&s.net, "Amazon EKS prod").id()
        },
    );
}

#[test]
fn the_tag_of_a_living_cluster_whose_group_is_held() {
    shields(TO_A_LEAK, EKS, |s| {
        let group = s.aws.cluster(&s.net, "prod");
        s.keep("prod");
        s.leak_in(&group)
    });
}

#[test]
fn the_tag_of_a_living_clusters_standing_stack() {
    shields(TO_A_LEAK, STACKS, |s| {
        let prod = s.aws.eksctl_cluster_in(&s.net, "prod");
        s.aws.protect(&prod.stack);
        s.keep(&prod.stack);
        s.leak_in(&prod.shared_group)
    });
}

#[test]
fn the_tag_of_a_living_cdk_clusters_standing_stack() {
    shields(TO_A_LEAK, OWNING_STACK, |s| {
        let prod = s.aws.cdk_cluster_in(&s.net, "prod");
        s.aws.protect(&prod.stack);
        s.keep(&prod.stack);
        s.leak_in(&prod.eks_group)
    });
}

#[test]
fn the_tag_of_a_living_cluster_whose_vpc_is_not_known() {
    shields(&[NetworksStack, RefusedSubnet, RefusedVpc, RequestForVpc, CommandForVpc], NO_READ, |s| {
        s.aws.creating_cluster(&s.net, "prod");
        s.aws.has.clusters.get_mut("prod").unwrap().vpc = None;
        s.keep("prod");
        s.aws.leak(&s.net).of_cluster("prod").id()
    });
}

#[test]
fn the_protection_of_a_clusters_stack_once_either_is_being_deleted() {
    let beginnings: [fn(&mut Account, &str); 3] = [
        |aws, stack| aws.set_stack_status(stack, DELETE_FAILED, ""),
        |aws, stack| aws.set_stack_status(stack, "ROLLBACK_FAILED", ""),
        |aws, _| aws.set_cluster_status("prod", "DELETING"),
    ];
    for begin in beginnings {
        shields(&[NetworksStack, RefusedSubnet, RefusedVpc, RequestForVpc, CommandForVpc], NO_READ, |s| {
            let prod = s.aws.eksctl_cluster_in(&s.net, "prod");
            begin(&mut s.aws, &prod.stack);
            s.aws.events.clear();
            s.protect(&prod.stack);
            s.aws.leak(&s.net).of_cluster("prod").id()
        });
    }
}

#[test]
fn a_nodegroups_job_names_its_veto_though_it_has_nothing_to_remove() {
    let mut s = Scene::new(true);
    s.aws.cluster(&s.net, "prod");
    let nodes = s.aws.nodegroup(&s.net, "prod", "workers");
    s.aws.database(&s.net).in_group(&nodes.remote_access_group);
    s.aws.keep("prod");
    s.aws.delete_nodegroup(&nodes.id, Caller::User).unwrap();
    run(s.aws).assert_kept("prod", "keep-tag");
}

#[test]
fn a_nodes_cluster() {
    shields(
        &[
            GroupsStack,
            NetworksStack,
            RefusedSubnet,
            RefusedVpc,
            RequestForGroup,
            RequestForVpc,
            CommandForVpc,
            CommandForCluster,
        ],
        NO_READ,
        |s| {
            let (leak, node) = s.leak_and_node();
            s.aws.tag(&node, "kubernetes.io/cluster/prod", "owned");
            s.leave_out_prod();
            leak
        },
    );
}

#[test]
fn a_nodes_stack() {
    shields(TO_A_THING, STACKS, |s| {
        let (leak, node) = s.leak_and_node();
        let stack = s.stack_with("AWS::EC2::Instance", &node);
        s.protect(&stack);
        leak
    });
}

#[test]
fn a_nodes_nodegroup() {
    shields(
        &[GroupsStack, NetworksStack, RefusedSubnet, RefusedVpc, RequestForGroup, RequestForVpc, CommandForVpc],
        NODEGROUPS,
        |s| {
            let (leak, node) = s.leak_and_node();
            s.nodegroup_with_leak();
            s.aws.tag(&node, "eks:cluster-name", "prod");
            s.aws.tag(&node, "eks:nodegroup-name", "workers");
            s.keep("prod/workers");
            leak
        },
    );
}

#[test]
fn the_stack_of_a_nodegroup_whose_group_is_held() {
    shields(TO_A_LEAK, STACKS, |s| {
        let (_, leak) = s.nodegroup_with_leak();
        let stack = s.stack_with(NODEGROUP, "prod/workers");
        s.protect(&stack);
        leak
    });
}

#[test]
fn the_cluster_of_a_nodegroup_whose_group_is_held() {
    shields(TO_A_LEAK, EKS, |s| {
        let (_, leak) = s.nodegroup_with_leak();
        s.keep("prod");
        leak
    });
}

#[test]
fn the_standing_stack_of_nodes_whose_group_is_held() {
    shields(TO_A_LEAK, "cloudformation:ListStackResources", |s| {
        let group = s.new_group();
        let stack = s.stack_with(GROUP, &group);
        s.aws.protect(&stack);
        s.veto(|s| drop(s.aws.extend_stack(&stack).with("Nodes", SCALING_GROUP, "nodes")));
        s.leak_in(&group)
    });
}

#[test]
fn a_held_group_that_ec2_does_not_list() {
    shields(TO_A_LEAK, NO_READ, |s| {
        let group = s.new_group();
        s.veto(|s| drop(s.aws.has.groups.remove(&group)));
        s.leak_in(&group)
    });
}

#[test]
fn a_vpc_that_ec2_does_not_list() {
    let ways = &[GroupsStack, RequestForGroup, RequestForCluster, CommandForCluster];
    assert_shielded(ways, ways, VPCS, |s| {
        let vpc = s.net.vpc.clone();
        s.veto(|s| drop(s.aws.has.vpcs.remove(&vpc)));
        s.leak()
    });
}

#[test]
fn a_held_subnet_that_ec2_does_not_list() {
    shields(
        &[NetworksStack, Neighbour, RefusedVpc, RequestForVpc, RequestForCluster, CommandForVpc, CommandForCluster],
        NO_READ,
        |s| {
            let elsewhere = s.aws.subnet(&s.net.vpc);
            s.veto(|s| drop(s.aws.has.subnets.remove(&elsewhere.subnet)));
            s.aws.leak(&elsewhere).id()
        },
    );
}

#[test]
fn the_tag_of_the_instance_that_would_lose_an_interface() {
    shields(&[GroupsStack, NetworksStack], NO_READ, |s| {
        let (spare, node) = s.spare_interface();
        s.keep(&node);
        spare
    });
}

#[test]
fn the_group_of_a_balancer_that_has_no_interface_yet() {
    shields(TO_A_SUBNETS_BLOCKER, NO_READ, |s| {
        let (balancer, group) = (s.balancer(), s.shielding_group());
        s.aws.has.balancers.get_mut(&balancer).unwrap().groups.push(group);
        balancer
    });
}

#[test]
fn the_interfaces_of_a_balancer_an_endpoint_or_an_instance() {
    let owners: [fn(&mut Scene) -> String; 3] =
        [Scene::balancer, Scene::karpenter_node, |s| s.aws.guardduty(&s.net).endpoint];
    for (make, ways) in owners.into_iter().zip([TO_A_SUBNETS_BLOCKER, THAT_DOOM_SOMETHING, THAT_DOOM_THE_VPC]) {
        shields(ways, NO_READ, |s| {
            let (owner, group) = (make(s), s.shielding_group());
            s.interface_of(&owner).groups.push(group);
            owner
        });
        shields(ways, NO_READ, |s| {
            let owner = make(s);
            let interface = s.interface_of(&owner).id.clone();
            s.keep(&interface);
            owner
        });
    }
}

#[test]
fn the_stack_that_made_a_rule() {
    shields(TO_A_VPCS_BLOCKER, OWNING_STACK, |s| {
        let [rule, ..] = s.rule();
        let stack = s.stack_with(INGRESS, &rule);
        s.aws.untag(&rule, "aws:cloudformation:stack-id");
        s.protect(&stack);
        rule
    });
}

#[test]
fn the_group_that_has_a_rule() {
    shields(TO_A_VPCS_BLOCKER, NO_READ, |s| {
        let [rule, holder, _] = s.rule();
        s.keep(&holder);
        rule
    });
}

#[test]
fn the_group_that_a_rule_names() {
    shields_in_failed_stack(NO_READ, |s| {
        let (holder, named) = (s.new_group(), s.aws.group(&s.net, "named").owned_by("prod").id());
        s.aws.extend_stack(&s.stack).with("Named", GROUP, &named);
        s.aws.set_resource_status(&s.stack, "Named", DELETE_FAILED, "");
        s.leave_out_prod();
        s.aws.rule(&holder, &named).id()
    });
}

#[test]
fn the_cluster_whose_stacks_group_has_a_rule() {
    shields(TO_A_VPCS_BLOCKER, NO_READ, |s| {
        let [rule, holder, _] = s.rule();
        s.aws.cluster(&s.net, "prod");
        let stack = s.stack_with(GROUP, &holder);
        s.aws.extend_stack(&stack).with("Cluster", CDK_CLUSTER, "prod");
        s.keep("prod");
        rule
    });
}

#[test]
fn a_standing_network_stack_shields_nothing_of_its_tenants() {
    for way in [GroupsStack, Neighbour, RefusedSubnet, RequestForVpc, CommandForCluster] {
        let mut s = Scene::new(true);
        let (leak, attachment) = (s.leak(), format!("IGW|{}", s.net.vpc));
        s.aws.has.interfaces.get_mut(&leak).unwrap().has_public_address = true;
        let stack = s.aws.stack("shared").network(&s.net).with("Attachment", ATTACHMENT, &attachment).id();
        s.aws.keep(&stack);
        s.aws.protect(&stack);
        s.settings.stack_name_pattern = "app".into();
        way.meet(s, NO_READ).assert_gone(&leak);
    }
}

#[test]
fn a_veto_on_what_a_job_helps_stops_that_job_though_another_may_remove_the_thing() {
    let jobs: [fn(&mut Scene); 3] = [
        |s| {
            s.aws.cluster(&s.net, "prod");
            s.keep("prod");
            s.aws.delete_cluster("prod", Caller::User).unwrap();
        },
        |s| {
            s.keep(&s.stack.clone());
            s.aws.request(json!({"securityGroup": s.group}));
        },
        |s| {
            s.aws.cluster(&s.net, "prod");
            let nodes = s.aws.nodegroup(&s.net, "prod", "workers");
            let stack = s.stack_with(NODEGROUP, "prod/workers");
            s.protect(&stack);
            s.aws.rule(&s.group, &nodes.remote_access_group);
            s.aws.delete_nodegroup(&nodes.id, Caller::User).unwrap();
        },
    ];
    for (begin, has_veto) in itertools::iproduct!(jobs, [true, false]) {
        let mut s = Scene::new(has_veto);
        s.leak();
        begin(&mut s);
        assert_eq!(run(s.aws).changed().is_empty(), has_veto);
    }
}
