//! Deletions that never fail, because the janitor hears of them in time.

use janitor_core::model::resource_type::*;
use janitor_core::report::Outcome;
use janitor_sim::{Account, Caller, Deployment, Destroy, minutes};

use crate::support::*;

fn has_failed(janitor: &Deployment) -> bool {
    janitor.account().history.iter().any(|moment| moment.text.contains("DELETE_FAILED"))
}

#[test]
fn an_eksctl_cluster_with_every_kind_of_leftover_is_deleted_at_the_first_attempt() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let (net, workers) = (&shop.network, aws.eksctl_nodegroup(&shop, "workers"));
    aws.future_leak(net, &workers.node).of_cluster("shop").in_group(&workers.group);
    aws.future_leak(net, &workers.node).in_group(&shop.eks_group);
    for ingress in [aws.ingress(net, "shop", "web"), aws.classic_service(net, "shop", "api")] {
        aws.register(&ingress.targets, &workers.node, true);
        aws.rule(&shop.eks_group, &ingress.group);
    }
    aws.guardduty(net);
    aws.delete_stack(&workers.stack).unwrap();
    let mut janitor = run(aws);
    janitor.account().delete_stack(&shop.stack).unwrap();
    janitor.settle();
    janitor.assert_gone(&shop.stack);
    assert!(!has_failed(&janitor));
    assert_eq!(janitor.calls_of("cloudformation:DeleteStack"), 0);
    assert!(janitor.reports().iter().all(|it| it.outcome == Outcome::Resolved), "{}", janitor.notices());
}

#[test]
fn a_clean_deletion_is_watched_in_silence() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    aws.auto_mode_node(&shop.network, "shop", &[&shop.eks_group]);
    aws.delete_stack(&shop.stack).unwrap();
    let janitor = run(aws);
    janitor.assert_gone(&shop.stack);
    janitor.assert_changed([]);
    assert_eq!(janitor.notices(), "");
    assert_eq!(janitor.jobs().iter().map(|job| job.open).collect::<Vec<_>>(), [false, false]);
}

#[test]
fn a_nodegroup_is_freed_before_eks_gives_up() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    let workers = aws.nodegroup(&net, "shop", "workers");
    let leak = aws.future_leak(&net, &workers.node).in_group(&workers.remote_access_group).id();
    aws.delete_nodegroup(&workers.id, Caller::User).unwrap();
    let janitor = run(aws);
    janitor.assert_changed([&leak]);
    janitor.assert_gone("shop/workers");
}

#[test]
fn a_terraform_destroy_succeeds() {
    let mut aws = Account::new();
    let net = aws.network();
    let (own, nodes) = (aws.cluster(&net, "shop"), aws.group(&net, "nodes").id());
    aws.leak(&net).in_group(&nodes).in_group(&own);
    let ingress = aws.ingress(&net, "shop", "web");
    aws.rule(&own, &ingress.group);
    aws.destroy(&[(CLUSTER, "shop"), (GROUP, &nodes), (SUBNET, &net.subnet), (VPC, &net.vpc)]);
    assert_eq!(run(aws).account().destroys(), [Destroy::Succeeded]);
}

#[test]
fn refused_calls_alone_are_enough_and_the_named_resource_is_left_to_its_deleter() {
    let mut aws = Account::new();
    let net = aws.network();
    let nodes = aws.group(&net, "nodes").id();
    let (first, second) = (aws.leak(&net).in_group(&nodes).id(), aws.leak(&net).id());
    let own = aws.eks_group(&net, "shop").id();
    aws.destroy(&[(GROUP, &nodes), (SUBNET, &net.subnet), (VPC, &net.vpc)]);
    let janitor = run(aws);
    janitor.assert_changed([&first, &second, &own]);
    assert_eq!(janitor.account().destroys(), [Destroy::Succeeded]);
}

#[test]
fn a_resource_that_is_freed_too_late_comes_with_the_advice_to_destroy_again() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.leak(&net);
    aws.destroy(&[(SUBNET, &net.subnet)]);
    aws.wait(minutes(20));
    let janitor = run(aws);
    assert!(janitor.account().exists(&net.subnet));
    assert!(janitor.report().next[0].advice.ends_with("run the destroy again"), "{}", janitor.notices());
}

#[test]
fn a_refused_call_on_a_live_group_changes_nothing() {
    let mut aws = Account::new();
    let net = aws.network();
    let (own, database) = (aws.cluster(&net, "shop"), aws.group(&net, "database").id());
    aws.rule(&database, &own);
    aws.destroy(&[(GROUP, &own)]);
    let janitor = run(aws);
    janitor.assert_changed([]);
    assert_eq!(janitor.report().outcome, Outcome::Blocked);
}

#[test]
fn a_deletion_that_is_called_off_stops_the_janitor() {
    let (mut aws, net, group, stack) = group_stack();
    aws.leak(&net).in_group(&group);
    aws.set_stack_status(&stack, "DELETE_IN_PROGRESS", "User Initiated");
    aws.set_resource_status(&stack, "Nodes", "DELETE_IN_PROGRESS", "");
    let exporter = stack.clone();
    aws.after(janitor_sim::seconds(3), move |aws| aws.set_stack_status(&exporter, "CREATE_COMPLETE", "Export in use"));
    let janitor = run(aws);
    janitor.assert_changed([]);
    assert_eq!((janitor.jobs().len(), janitor.notices()), (1, String::new()));
}
