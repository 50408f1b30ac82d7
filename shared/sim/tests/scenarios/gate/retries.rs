//! The questions that a retry must pass, for everything that it would delete.

use janitor_core::model::resource_type::*;
use janitor_core::model::{ComponentKind, Declaration};
use janitor_core::report::Outcome;

use super::*;

/// `build` is given a second VPC, in which nothing is stuck, and returns the type and id of what else remains.
#[track_caller]
fn stops_retry(read: &str, build: impl Fn(&mut Scene, &Network) -> (&'static str, String)) {
    shields_in_failed_stack(read, |s| {
        let far = s.aws.network();
        let (kind, id) = build(s, &far);
        s.aws.extend_stack(&s.stack).with("Remains", kind, &id);
        s.stack.clone()
    });
}

type Resource = (&'static str, fn(&mut Account, &Network) -> String);

const IN_A_VPC: [Resource; 9] = [
    (VPC, |_, net| net.vpc.clone()),
    (SUBNET, |_, net| net.subnet.clone()),
    (GATEWAY, Account::gateway),
    (GROUP, |aws, net| aws.group(net, "far").id()),
    (INGRESS, |aws, net| {
        let group = aws.group(net, "far").id();
        aws.rule(&group, &group).id()
    }),
    ("AWS::EC2::VPCEndpoint", |aws, net| aws.endpoint(net, "sts", &[]).id()),
    (SCALING_GROUP, |aws, net| {
        aws.instance(net, &[]).tag("aws:autoscaling:groupName", "nodes");
        aws.has.others.insert("nodes".into(), Default::default());
        "nodes".into()
    }),
    (CDK_CLUSTER, |aws, net| {
        aws.cluster(net, "prod");
        "prod".into()
    }),
    (NODEGROUP, |aws, net| {
        aws.cluster(net, "prod");
        let id = aws.nodegroup(net, "prod", "workers").id.to_string();
        aws.has.nodegroups.get_mut(&id).unwrap().remote_access_group = None;
        id
    }),
];

#[test]
fn the_tag_of_what_remains_in_a_vpc() {
    for (kind, make) in IN_A_VPC {
        stops_retry(NO_READ, |s, far| {
            let id = make(&mut s.aws, far);
            s.keep(&id);
            (kind, id)
        });
    }
}

#[test]
fn the_tag_of_the_vpc_that_it_is_in() {
    let more: [Resource; 3] = [
        (ATTACHMENT, |_, net| format!("IGW|{}", net.vpc)),
        ("AWS::EC2::RouteTable", |aws, net| aws.component(net, ComponentKind::RouteTable)),
        (ADDON, |aws, net| {
            aws.cluster(net, "prod");
            "prod|vpc-cni".into()
        }),
    ];
    for (kind, make) in IN_A_VPC.into_iter().chain(more) {
        stops_retry(VPCS, |s, far| {
            // Some other VPC always has the tag.
            let other = s.aws.network();
            s.aws.keep(&other.vpc);
            s.keep(&far.vpc);
            (kind, make(&mut s.aws, far))
        });
    }
}

#[test]
fn the_tag_of_any_vpc_when_nothing_shows_which_it_is_in() {
    for (kind, id) in [(EGRESS, "FromNodes"), ("AWS::EC2::Route", "app-Route-1AB")] {
        stops_retry(VPCS, |s, far| {
            s.keep(&far.vpc);
            (kind, id.into())
        });
    }
    stops_retry(NO_READ, |s, far| {
        s.aws.creating_cluster(far, "prod");
        s.aws.has.clusters.get_mut("prod").unwrap().vpc = None;
        s.keep(&far.vpc);
        (ADDON, "prod|vpc-cni".into())
    });
    shields_in_failed_stack("cloudformation:GetTemplate", |s| {
        let (far, declaration) = (s.aws.network(), Declaration { in_vpc: s.has_veto, ..Declaration::default() });
        s.aws.keep(&far.vpc);
        s.aws.extend_stack(&s.stack).with("Handler", FUNCTION, "handler").declared(declaration).id()
    });
}

#[test]
fn the_tag_of_what_remains_outside_a_vpc() {
    for (read, kind, id) in [
        ("ec2:DescribeTags", "AWS::EC2::LaunchTemplate", "lt-0a1b2c3d"),
        ("ec2:DescribeTags", ADDRESS, "203.0.113.7"),
        ("iam:GetInstanceProfile", PROFILE, "nodes"),
        ("iam:GetRole", ROLE, "eksctl-nodes"),
        ("tag:GetResources", FUNCTION, "handler"),
        ("tag:GetResources", EVENT_RULE, "interruptions"),
        ("tag:GetResources", ACCESS_ENTRY, "arn:aws:iam::111122223333:role/admin|prod"),
    ] {
        shields_in_failed_stack(read, |s| {
            s.aws.role("eksctl-nodes");
            s.aws.extend_stack(&s.stack).with("Remains", kind, id);
            s.keep(id);
            s.stack.clone()
        });
    }
}

#[test]
fn an_id_that_cannot_be_looked_up() {
    for (kind, odd, good) in [
        (GROUP, "by-name", "sg-0a1b2c3d"),
        (CDK_CLUSTER, "not a name", "gone"),
        (NODEGROUP, "workers", "gone/workers"),
        (ADDON, "vpc-cni", "gone|vpc-cni"),
    ] {
        stops_retry(NO_READ, |s, _| (kind, if s.has_veto { odd } else { good }.into()));
    }
}

#[test]
fn a_type_that_may_hold_data_unless_it_is_retained() {
    shields_in_failed_stack("cloudformation:GetTemplate", |s| {
        let declaration = Declaration { retained: !s.has_veto, ..Declaration::default() };
        s.aws.extend_stack(&s.stack).with("Logs", "AWS::S3::Bucket", "logs").declared(declaration).id()
    });
}

#[test]
fn the_default_groups_hook_unless_the_vpc_goes_too() {
    shields_in_failed_stack(NO_READ, |s| {
        let far = s.aws.network();
        let declaration = Declaration { retained: s.has_veto, ..Declaration::default() };
        let stack = s.aws.extend_stack(&s.stack).with("Hook", "Custom::VpcRestrictDefaultSG", "hook");
        stack.with("VPC", VPC, &far.vpc).declared(declaration).id()
    });
}

#[test]
fn the_default_groups_hook_in_a_stack_with_no_vpc() {
    shields_in_failed_stack(NO_READ, |s| {
        s.veto(|s| drop(s.aws.extend_stack(&s.stack).with("Hook", "Custom::VpcRestrictDefaultSG", "hook")));
        s.stack.clone()
    });
}

#[test]
fn retries_turned_off() {
    shields_in_failed_stack(NO_READ, |s| {
        s.settings.retry = !s.has_veto;
        s.stack.clone()
    });
}

#[test]
fn with_retries_off_the_way_is_still_cleared_and_the_person_told() {
    let (aws, _, leak) = failed_on_a_leak();
    let janitor = run_with(aws, Settings { retry: false, ..Settings::default() });
    janitor.assert_changed([&leak]);
    assert_ne!(janitor.report().outcome, Outcome::GaveUp);
    assert!(janitor.notices().contains("delete-stack"), "{}", janitor.notices());
}

#[test]
fn a_clusters_deletion_protection() {
    stops_retry(EKS, |s, far| {
        s.aws.cluster(far, "prod");
        s.protect("prod");
        (CLUSTER, "prod".into())
    });
}

#[test]
fn what_goes_with_a_nodegroup_or_a_scaling_group_or_is_named_by_a_rule() {
    for which in 0..3 {
        stops_retry(NO_READ, |s, far| {
            s.aws.cluster(far, "prod");
            let nodes = s.aws.nodegroup(far, "prod", "workers");
            s.keep([&nodes.node, &nodes.remote_access_group, "prod"][which]);
            (NODEGROUP, nodes.id.to_string())
        });
    }
    stops_retry("ec2:DescribeInstances", |s, far| {
        let node = s.aws.instance(far, &[]).tag("aws:autoscaling:groupName", "nodes").id();
        s.keep(&node);
        (SCALING_GROUP, "nodes".into())
    });
    stops_retry("ec2:DescribeSecurityGroupRules", |s, far| {
        let [holder, named] = ["holder", "named"].map(|name| s.aws.group(far, name).id());
        s.keep(&named);
        (INGRESS, s.aws.rule(&holder, &named).id())
    });
}

#[test]
fn the_retry_of_a_nodegroup_with_no_stack() {
    let vetoes: [fn(&mut Scene); 5] = [
        |s| s.keep("prod/workers"),
        |s| s.keep("prod"),
        |s| s.keep(&s.net.vpc.clone()),
        Scene::leave_out_prod,
        |s| s.settings.retry = !s.has_veto,
    ];
    for (impose, has_veto) in itertools::iproduct!(vetoes, [true, false]) {
        let mut s = Scene::new(has_veto);
        s.aws.cluster(&s.net, "prod");
        let nodes = s.aws.nodegroup(&s.net, "prod", "workers");
        let holder = s.leak_in(&nodes.remote_access_group);
        s.aws.delete_nodegroup(&nodes.id, Caller::User).unwrap();
        s.aws.wait_while(|_| true);
        s.aws.delete_interface(&holder).unwrap();
        impose(&mut s);
        let janitor = run_with(s.aws, s.settings);
        assert_eq!(janitor.changed().is_empty(), has_veto, "{}", janitor.notices());
    }
}
