//! Deletions that nobody wants any more, each beside one that somebody does. Refusals are in `gate/without_stack.rs`,
//! and the guard's and the prompt's rules with their commands.

use janitor_core::model::resource_type::*;
use janitor_core::model::{DELETE_FAILED, NodegroupId};
use janitor_sim::{Account, Deployment, Laptop, hours, minutes};
use serde_json::json;

use crate::support::*;

/// The stack `platform` has failed on a leak before it reached what `add` makes, which is alive.
fn survivor(
    add: fn(&mut Account, &janitor_sim::build::Network) -> (&'static str, String),
) -> (Account, String, String) {
    let (mut aws, net, group, nested) = group_stack();
    let leak = aws.leak(&net).in_group(&group).id();
    aws.cluster(&net, "shop");
    let (kind, id) = add(&mut aws, &net);
    let root = aws.stack("platform").with("App", STACK, &nested).stopping_at_failure().id();
    aws.fail_stack(&root);
    aws.extend_stack(&root).with("Survivor", kind, &id);
    (aws, id, leak)
}

fn survivors() -> [(Account, String, String); 2] {
    [
        survivor(|_, _| (CLUSTER, "shop".into())),
        survivor(|aws, net| (NODEGROUP, aws.nodegroup(net, "shop", "workers").id.to_string())),
    ]
}

#[test]
fn what_lives_is_deleted_only_by_a_job_that_began_within_ninety_minutes_of_the_failure() {
    let ways: [fn(&mut Account); 3] =
        [|_| {}, |aws| aws.patrol(), |aws| drop(aws.request(json!({"stack": "platform"})))];
    for ((number, way), (wait, goes)) in
        itertools::iproduct!(ways.into_iter().enumerate(), [(minutes(85), true), (minutes(95), false)])
    {
        for (mut aws, id, leak) in survivors() {
            aws.events.retain(|_| number == 0);
            aws.wait(wait);
            way(&mut aws);
            let janitor = run(aws);
            assert_eq!(
                [&leak, &id].map(|it| janitor.account().exists(it)),
                [false, !goes],
                "{number} {id}\n{}",
                janitor.notices()
            );
            assert!(goes || janitor.notices().contains("eks-janitor fix --stack platform"), "{}", janitor.notices());
        }
    }
}

#[test]
fn a_job_that_has_closed_never_deletes_what_lives_however_soon_it_is_reopened() {
    for (mut aws, id, leak) in survivors() {
        aws.keep(&leak);
        let mut janitor = run(aws);
        janitor.account().untag(&leak, janitor_core::model::KEEP_TAG);
        janitor.account().request(json!({"stack": "platform"}));
        janitor.settle();
        janitor.assert_changed([&leak]);
        janitor.assert_kept(&id, "may-have-been-kept");
    }
}

#[test]
fn a_new_attempt_by_its_owner_is_helped_again() {
    let [(mut aws, id, leak), _] = survivors();
    aws.keep(&leak);
    let mut janitor = run(aws);
    janitor.run_for(hours(30));
    janitor.account().delete_stack("platform").unwrap();
    janitor.run_for(minutes(5));
    janitor.account().untag(&leak, janitor_core::model::KEEP_TAG);
    janitor.settle();
    janitor.assert_gone(&id);
}

#[test]
fn of_the_commands_only_one_that_names_the_stack_or_has_its_fresh_error_deletes_what_lives() {
    for (line, age, goes) in [
        ("fix --stack platform", hours(1000), true),
        ("fix --from-error -", minutes(10), true),
        ("fix --from-error -", hours(2), false),
        ("fix --all", minutes(10), false),
    ] {
        for (mut aws, id, _) in survivors() {
            aws.wait(age);
            let world = janitor_sim::World::new(aws);
            let laptop = Laptop {
                standard_input: "The stack named platform is in a failed state.".into(),
                ..Laptop::new(&world)
            };
            let ran = laptop.answering(&["y"]).run(line);
            assert_eq!(world.account().exists(&id), !goes, "{line}\n{}", ran.words());
            assert_eq!(ran.stderr.contains("This DELETES"), goes, "{line}\n{}", ran.words());
        }
    }
}

#[test]
fn a_stack_with_a_service_role_is_helped_only_with_a_tie_to_eks_or_by_its_name() {
    type Tie = fn(&mut Account, &janitor_sim::build::Network, &str, &str);
    let ties: [(Tie, bool); 4] = [
        (|_, _, _, _| {}, false),
        (|aws, net, group, _| drop(aws.leak(net).in_group(group)), true),
        (|aws, _, _, stack| drop(aws.extend_stack(stack).tag("alpha.eksctl.io/cluster-name", "shop")), true),
        (
            |aws, net, _, stack| {
                aws.cluster(net, "shop");
                aws.extend_stack(stack).with("Cluster", CLUSTER, "shop");
            },
            true,
        ),
    ];
    for (tie, is_helped) in ties {
        let (mut aws, net, group, stack) = group_stack();
        aws.extend_stack(&stack).with_service_role();
        let orders = aws.group(&net, "orders").id();
        let rule = aws.rule(&orders, &group).id();
        tie(&mut aws, &net, &group, &stack);
        let janitor = fix(aws, &stack);
        janitor.laptop().run("fix --all --yes");
        assert_eq!(
            (janitor.changed().contains(&rule), janitor.account().exists(&stack)),
            (is_helped, !is_helped),
            "{}",
            janitor.notices()
        );
        janitor.laptop().run("fix --stack app --yes");
        janitor.assert_gone(&stack);
    }
}

#[test]
fn a_nodegroup_that_nobody_is_deleting_is_not_helped() {
    for status in ["ACTIVE", DELETE_FAILED] {
        let mut aws = Account::new();
        let net = aws.network();
        aws.cluster(&net, "shop");
        let nodes = aws.nodegroup(&net, "shop", "workers");
        aws.shut_down(&nodes.node);
        aws.wait(minutes(10));
        let orders = aws.group(&net, "orders").id();
        let rule = aws.rule(&orders, &nodes.remote_access_group).id();
        aws.has.nodegroups.get_mut(&NodegroupId::parse("shop/workers").unwrap().to_string()).unwrap().status =
            status.into();
        let janitor = Deployment::new(aws);
        janitor.laptop().run("fix --nodegroup shop/workers --yes");
        assert_eq!(janitor.changed().contains(&rule), status == DELETE_FAILED);
    }
}

#[test]
fn a_request_proves_nothing_of_a_name_that_eks_would_not_allow() {
    for (name, goes) in [("dev.k8s.local", false), ("dev", true)] {
        let mut aws = Account::new();
        let net = aws.network();
        let balancer = aws.classic_service(&net, name, "api").balancer;
        assert_eq!(ask(aws, json!({"cluster": name})).changed().contains(&balancer), goes);
    }
}

#[test]
fn with_no_trail_a_clusters_keep_tag_is_noted_while_its_stack_deletes_it() {
    for (is_kept, is_cdks) in itertools::iproduct!([true, false], [true, false]) {
        let mut aws = Account::new();
        aws.has_trail = false;
        let net = aws.network();
        let shop = if is_cdks { aws.cdk_cluster_in(&net, "shop") } else { aws.eksctl_cluster_in(&net, "shop") };
        aws.extend_stack(&shop.stack).network(&net);
        let balancer = aws.classic_service(&net, "shop", "front").balancer;
        is_kept.then(|| aws.keep("shop"));
        aws.delete_stack(&shop.stack).unwrap();
        let janitor = run(aws);
        assert_eq!(janitor.account().exists(&balancer), is_kept, "{}", janitor.notices());
        assert_eq!(janitor.jobs().iter().any(|it| it.never_expires()), is_kept);
    }
}

#[test]
fn a_nodegroup_with_no_node_still_uses_its_role() {
    for status in ["ACTIVE", "DELETING"] {
        let mut aws = Account::new();
        let shop = aws.eksctl_cluster("shop");
        let (old, gpu) = (aws.eksctl_nodegroup(&shop, "general"), aws.nodegroup(&shop.network, "shop", "gpu"));
        aws.shut_down(&gpu.node);
        let sharer = aws.has.nodegroups.get_mut(&gpu.id.to_string()).unwrap();
        (sharer.role, sharer.status) = (Some(format!("arn:aws:iam::111122223333:role/{}", old.role)), status.into());
        aws.attach_policy(&old.role, "Extra");
        if status == "DELETING" {
            aws.after(minutes(30), move |aws| drop(aws.has.nodegroups.remove(&gpu.id.to_string())));
        }
        let janitor = fix(aws, &old.stack);
        assert_eq!(janitor.account().exists(&old.role), status == "ACTIVE", "{}", janitor.notices());
    }
}
