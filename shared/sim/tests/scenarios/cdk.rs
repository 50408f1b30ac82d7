//! Retries of the stacks that aws-cdk-lib synthesises. A test in `infra/cdk` holds the fixture to the library.

use std::collections::{BTreeMap, BTreeSet};

use janitor_core::model::resource_type::*;
use janitor_core::report::{Outcome, Status};
use janitor_sim::build::{Network, NewStack};
use janitor_sim::{Account, Deployment, Fault, minutes};
use serde::Deserialize;

use crate::support::*;

const CONSTRUCTS: [&str; 2] = ["aws-eks", "aws-eks-v2"];
const CHART: &str = "Custom::AWSCDK-EKS-HelmChart";

type Resources = BTreeMap<String, Outline>;

#[derive(Deserialize)]
struct Outline {
    #[serde(rename = "type")]
    kind: String,
    retained: bool,
    needs: Vec<String>,
    #[serde(default)]
    nested: Resources,
}

/// A stack whose nodegroup failed on a leak. All that the nodegroup depends on remains.
struct Platform {
    aws: Account,
    stack: String,
    leak: String,
}

impl Platform {
    fn new(construct: &str) -> Self {
        let mut all: BTreeMap<String, Resources> = serde_json::from_str(include_str!("cdk-stacks.json")).unwrap();
        let mut resources = all.remove(construct).unwrap();
        let mut remaining = BTreeSet::new();
        let mut next: Vec<_> =
            resources.iter().filter(|(_, it)| it.kind == NODEGROUP).map(|(id, _)| id.clone()).collect();
        while let Some(id) = next.pop() {
            if remaining.insert(id.clone()) {
                next.extend(resources[&id].needs.clone());
            }
        }
        resources.retain(|id, _| remaining.contains(id));

        let mut aws = Account::new();
        let net = aws.network();
        aws.cluster(&net, "shop");
        let workers = aws.nodegroup(&net, "shop", "workers");
        let leak = aws.future_leak(&net, &workers.node).in_group(&workers.remote_access_group).id();
        let stack = aws.stack("platform").with_service_role().with("Workers", NODEGROUP, "shop/workers").id();
        aws.fail_stack(&stack);
        resources.retain(|_, it| it.kind != NODEGROUP);
        deploy(&mut aws, &net, &stack, &resources);
        aws.extend_stack(&stack).with("Subnet", SUBNET, &net.subnet);
        Self { aws, stack, leak }
    }

    fn with(mut self, kind: &str, change: impl FnOnce(NewStack<'_>)) -> Self {
        change(self.aws.extend_stack(&self.stack).with("Extra", kind, "extra"));
        self
    }
}

fn deploy(aws: &mut Account, net: &Network, stack: &str, resources: &Resources) {
    for (logical_id, resource) in resources {
        let id = match resource.kind.as_str() {
            CLUSTER | CDK_CLUSTER => "shop".to_owned(),
            VPC => net.vpc.clone(),
            SUBNET => aws.subnet(&net.vpc).subnet,
            GROUP => aws.group(net, logical_id).id(),
            GATEWAY => aws.gateway(net),
            ATTACHMENT => format!("IGW|{}", net.vpc),
            ROLE => aws.role(logical_id).id(),
            STACK => {
                let nested = aws.stack("platform-provider").id();
                deploy(aws, net, &nested, &resource.nested);
                nested
            }
            _ => logical_id.clone(),
        };
        let added = aws.extend_stack(stack).with(logical_id, &resource.kind, &id);
        if resource.retained {
            added.retained();
        }
    }
}

#[test]
fn a_stack_whose_nodegroup_failed_is_finished() {
    for construct in CONSTRUCTS {
        let Platform { aws, stack, leak, .. } = Platform::new(construct);
        let janitor = run(aws);
        janitor.assert_changed([&leak, &stack]);
        janitor.assert_gone(&stack);
        assert_eq!(janitor.report().outcome, Outcome::Resolved, "{construct}");
    }
}

#[test]
fn what_may_hold_data_prevents_the_retry() {
    for kind in
        [CHART, "Custom::AWSCDK-EKS-KubernetesResource", "AWS::Logs::LogGroup", "AWS::SQS::Queue", MANAGED_POLICY]
    {
        let Platform { aws, leak, .. } = Platform::new("aws-eks").with(kind, |_| {});
        let janitor = run(aws);
        janitor.assert_changed([&leak]);
        janitor.assert_kept("extra", "may-hold-data");
        assert!(janitor.notices().contains("Cluster shop is still up and billed"), "{}", janitor.notices());
    }
}

#[test]
fn a_log_group_that_the_template_retains_does_not() {
    let Platform { aws, stack, .. } = Platform::new("aws-eks").with("AWS::Logs::LogGroup", |it| drop(it.retained()));
    let janitor = run(aws);
    janitor.assert_gone(&stack);
    assert!(janitor.account().exists("extra"));
}

#[test]
fn a_template_that_cannot_be_read_retains_nothing() {
    let Platform { aws, leak, .. } = Platform::new("aws-eks").with("AWS::Logs::LogGroup", |it| drop(it.retained()));
    let mut janitor = Deployment::new(aws);
    janitor.world().fail("cloudformation:GetTemplate", Fault::Denied);
    janitor.settle();
    janitor.assert_changed([&leak]);
    assert!(janitor.item("extra", Status::Kept).reason.contains("cloudformation:GetTemplate"));
}

#[test]
fn cdks_types_need_a_service_role() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    aws.extend_stack(&stack).with("Handler", FUNCTION, "handler");
    let janitor = run(aws);
    janitor.assert_changed([&leak]);
    janitor.assert_kept("handler", "may-hold-data");
}

#[test]
fn the_default_group_is_not_opened_in_a_vpc_that_stays() {
    let (mut aws, stack, leak) = failed_on_a_leak();
    let kept = aws.network();
    aws.extend_stack(&stack).with_service_role().with("Vpc", VPC, &kept.vpc).retained();
    aws.extend_stack(&stack).with("Restrict", "Custom::VpcRestrictDefaultSG", "hook");
    let janitor = run(aws);
    janitor.assert_changed([&leak]);
    janitor.assert_kept("hook", "vpc-not-doomed");
}

#[test]
fn the_custom_cluster_gets_every_check_that_a_native_one_does() {
    type Change = fn(&mut Account);
    let recreate: Change = |aws| aws.has.clusters.get_mut("shop").unwrap().created_at = Some(aws.now() + minutes(1));
    let changes: [(Change, &str); 3] =
        [(|aws| aws.protect("shop"), "protected"), (|aws| aws.keep("shop"), "keep-tag"), (recreate, "recreated")];
    for (construct, (change, code)) in itertools::iproduct!(CONSTRUCTS, changes) {
        let Platform { mut aws, stack, .. } = Platform::new(construct);
        change(&mut aws);
        let janitor = run(aws);
        assert!(!janitor.changed().contains(&stack), "{construct} {code}");
        janitor.assert_kept("shop", code);
    }
}

#[test]
fn the_stacks_own_cluster_is_no_outside_blocker() {
    let (mut aws, net, group, stack) = group_stack();
    aws.cluster(&net, "shop");
    aws.has.interfaces.values_mut().for_each(|control_plane| control_plane.groups.push(group.clone()));
    aws.fail_stack(&stack);
    aws.extend_stack(&stack).with_service_role().with("Cluster", CDK_CLUSTER, "shop");
    let janitor = run(aws);
    janitor.assert_changed([]);
    janitor.assert_kept("shop", "live-without-blocker");
}
