//! What people and live clusters do while the janitor works. None of it makes anything garbage.

use chrono::TimeDelta;
use fastrand::Rng;
use janitor_core::model::name_of;
use janitor_sim::build::Network;
use janitor_sim::{Account, Caller, hours, minutes, seconds};
use serde_json::json;

use crate::site::{Fate, Site};
use crate::truth::has_members;

pub fn schedule(aws: &mut Account, rng: &mut Rng, site: &Site, all: &[Site]) {
    // A veto is worth testing with many jobs.
    for _ in 0..rng.u8(..3) + u8::from(site.veto.is_some()) {
        let (site, all, mut rng) = (site.clone(), all.to_vec(), rng.fork());
        aws.after(seconds(rng.i64(0..2400)), move |aws| match rng.u8(..6) {
            0 if all.iter().all(|it| it.cluster.is_active(aws)) => mistaken_deletion(aws, &mut rng, &site),
            // Long after every teardown.
            0 => aws.after(hours(5), move |aws| mistaken_deletion(aws, &mut rng, &site)),
            1 => update_clean_up(aws, &site),
            2 => new_node(aws, &site),
            _ => request(aws, &mut rng, &site),
        });
    }
}

fn request(aws: &mut Account, rng: &mut Rng, site: &Site) {
    let stack = site.cluster_stack().map_or("missing", |id| name_of(id));
    let targets = [
        ("stack", stack),
        ("cluster", &site.cluster.name),
        ("cluster", &format!("{}-kops", site.cluster.name)),
        ("cluster", &format!("{}-alias", site.cluster.name)),
        ("securityGroup", &site.cluster_group),
        ("subnet", &site.network.subnet),
        ("vpc", &site.network.vpc),
    ];
    let (key, value) = targets[rng.usize(..targets.len())];
    aws.request(json!({key: value, "dryRun": rng.u8(..5) == 0}));
}

/// It is no part of any teardown, and AWS refuses it.
fn mistaken_deletion(aws: &mut Account, rng: &mut Rng, site: &Site) {
    let (group, Network { vpc, subnet }) = (&site.cluster_group, &site.network);
    let is_named = aws.has.rules.values().any(|it| it.peer.as_ref() == Some(group) && it.group != *group);
    match rng.u8(..3) {
        0 if aws.exists(group) && (is_named || has_members(aws, group)) => aws.delete_group(group, Caller::User),
        1 if aws.has.interfaces.values().any(|it| it.subnet == *subnet) => aws.delete_subnet(subnet, Caller::User),
        _ if aws.exists(subnet) => aws.delete_vpc(vpc, Caller::User),
        _ => return,
    }
    .unwrap_err();
}

/// An update fails to delete a resource, with the very events of a deletion.
fn update_clean_up(aws: &mut Account, site: &Site) {
    let Some(stack) = site.cluster_stack().filter(|id| site.fate != Fate::Ends && name_of(id).starts_with("eksctl-"))
    else {
        return;
    };
    aws.set_stack_status(stack, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "");
    for status in ["DELETE_IN_PROGRESS", "DELETE_FAILED"] {
        aws.set_resource_status(stack, "ClusterSharedNodeSecurityGroup", status, "");
    }
}

/// EC2 does not list the node at first, and its new interface is detached for a while: it looks just like a leak.
/// Somebody asks about the subnet at that very moment.
fn new_node(aws: &mut Account, site: &Site) {
    if site.fate == Fate::Ends {
        return;
    }
    let (node, now) = (aws.node(&site.network, &site.cluster.name, &[&site.eks_group]).id(), aws.now());
    aws.has.unlisted_until.insert(node.clone(), now + minutes(3));
    let fresh = aws.cni_interface(&site.network, &node).tag("node.k8s.amazonaws.com/createdAt", &now.to_rfc3339());
    let fresh = fresh.in_group(&site.eks_group).id();
    aws.after(minutes(4), move |aws| aws.attach(&fresh, &node));
    aws.request(json!({"subnet": site.network.subnet}));
}

/// Soon after the site's cluster is gone, a new one takes its name and makes things with the same tags.
pub fn reuse_name(aws: &mut Account, site: Site, network: Network, checks_every: TimeDelta, checks_left: u32) {
    if site.cluster.is_over(aws) {
        aws.creating_cluster(&network, &site.cluster.name);
        aws.after(seconds(30), move |aws| {
            let own_group = aws.activate_cluster(&network, &site.cluster.name);
            let ingress = aws.ingress(&network, &site.cluster.name, "web");
            aws.rule(&own_group, &ingress.group);
        });
    } else if checks_left > 0 {
        aws.after(checks_every, move |aws| reuse_name(aws, site, network, checks_every, checks_left - 1));
    }
}

/// Stacks that CloudFormation may give when it is asked for a cluster's name, though none of them made that cluster.
pub fn add_earlier_namesakes(aws: &mut Account, rng: &mut Rng, names: &[&str]) {
    for name in names {
        match rng.u8(..8) {
            0 => drop(aws.drifted_stack(&format!("old-{name}"), name)),
            1 => {
                let stack = aws.drifted_stack(&format!("old-{name}"), name);
                aws.delete_stack(&stack).unwrap();
            }
            2 => {
                let stack = aws.stack(&format!("ecs-{name}")).with("Cluster", "AWS::ECS::Cluster", name).id();
                aws.has.others.remove(*name);
                aws.keep(&stack);
            }
            _ => {}
        }
    }
    aws.wait(minutes(20));
    aws.events.clear();
}
