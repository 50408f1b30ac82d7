//! What a cluster leaves behind, each with the moment from which it is truly dead.

use chrono::TimeDelta;
use janitor_core::model::SecurityGroup;
use janitor_sim::{Account, minutes};

use super::{Effect, Litter, Maker};
use crate::shields::Part;
use crate::site::{Fate, Site, Tool};
use crate::truth::{has_members, is_condemned, is_inhabited};

impl<'a> Litter<'a> {
    pub(super) const GARBAGE: [Maker<'a>; 11] = [
        Self::leak_to_come,
        Self::old_leak,
        Self::branch_interface,
        Self::ingress,
        Self::rule_naming_cluster_group,
        Self::guardduty,
        Self::extras_on_role,
        Self::karpenter_node,
        Self::surviving_node,
        Self::unknown_interface,
        Self::lambda_interface,
    ];

    fn leak_to_come(&mut self) -> Effect {
        let (group, site) = (self.any_group(), self.site);
        let leak = self.aws.future_leak(&site.network, &site.node).in_group(group);
        let leak = if self.rng.bool() { leak.of_cluster(&site.cluster.name) } else { leak }.id();
        self.allow(&leak, |aws, site| !aws.exists(&site.node));
        Effect::None
    }

    fn old_leak(&mut self) -> Effect {
        let node = if self.rng.bool() { self.aws.terminated_node().id() } else { self.aws.forgotten_node() };
        let group = self.any_group();
        let leak = self.aws.cni_interface(&self.site.network, &node).in_group(group).id();
        self.allow(&leak, |_, _| true);
        Effect::None
    }

    fn branch_interface(&mut self) -> Effect {
        let (group, site) = (self.late_group(), self.site);
        let branch = self.aws.interface(&site.network, "aws-k8s-branch-eni").owned_by(&site.cluster.name);
        let branch = branch.in_group(group).id();
        self.dies_with_cluster(&branch);
        Effect::None
    }

    fn ingress(&mut self) -> Effect {
        let ingress = self.any_ingress(&self.site.cluster.name);
        [&ingress.balancer, &ingress.targets, &ingress.group].into_iter().for_each(|id| self.dies_with_cluster(id));
        if self.rng.bool() {
            self.aws.register(&ingress.targets, &self.site.node, true);
        }
        let holder = self.late_group();
        let rule = self.aws.rule(holder, &ingress.group).id();
        self.allow(&rule, move |aws, site| site.cluster.is_over(aws) && !has_members(aws, &ingress.group));
        Effect::None
    }

    fn rule_naming_cluster_group(&mut self) -> Effect {
        let site = self.site;
        let is_default = |it: &&SecurityGroup| it.vpc == site.network.vpc && it.name == "default";
        let holder = self.aws.has.groups.values().find(is_default).unwrap().id.clone();
        let rule = self.aws.rule(&holder, &site.cluster_group).with(|it| it.egress = self.rng.bool()).id();
        let is_owned = matches!(site.tool, Tool::Terraform { owns_group: true, .. });
        self.allow(&rule, move |aws, site| {
            (is_ending(aws, site) || (is_owned && is_destroyed(aws, site))) && !has_members(aws, &site.cluster_group)
        });
        site.needs_doom.set(site.is_terraforms());
        if is_owned { Effect::None } else { self.needs_stack(Effect::Stops) }
    }

    fn guardduty(&mut self) -> Effect {
        let guard = self.aws.guardduty(&self.site.network);
        for id in [guard.endpoint, guard.group] {
            let owner = self.vpc_owner.cloned();
            self.allow_as(&id, vec![Part::Network], move |aws, site| {
                let is_going = |it: &Site| is_network_ending(aws, it) || is_destroyed(aws, it);
                owner.as_ref().is_some_and(is_going) && !is_inhabited(aws, &site.network.vpc)
            });
        }
        self.site.needs_doom.set(self.site.is_terraforms());
        Effect::None
    }

    fn extras_on_role(&mut self) -> Effect {
        let Tool::Stacks { role: Some(role), nodes_stack, .. } = self.site.tool.clone() else { return Effect::None };
        self.aws.attach_policy(&role, "Extra");
        // A stale read may still show the role in its stack's own profile, which is harmless to leave once deleted.
        let own_profile = self.aws.has.roles[&role].profiles[0].name.clone();
        self.truth.allow(&format!("{role}/{own_profile}"), move |aws| !aws.exists(&own_profile));
        let earlier = format!("before-{}", self.site.cluster.name);
        let (extra_profile, is_borrowed) = (format!("{earlier}_1234"), self.rng.u8(..3) == 0);
        let profile_arn = self.aws.karpenters_profile(&role, &earlier);
        if is_borrowed {
            let elsewhere = self.aws.network();
            let borrower = self.aws.instance(&elsewhere, &[]).id();
            self.aws.has.instance_profiles.insert(borrower, profile_arn);
            return Effect::Stops;
        }
        for name in ["Extra", &extra_profile] {
            let (stack, shields) = (nodes_stack.clone(), self.site.shields.clone());
            self.truth.allow(&format!("{role}/{name}"), move |aws| {
                is_condemned(aws, &stack) && !shields.cover(aws, &[Part::NodesStack])
            });
        }
        Effect::Delays
    }

    fn karpenter_node(&mut self) -> Effect {
        let (group, site) = (self.late_group(), self.site);
        let node = self.aws.karpenter_node(&site.network, &site.cluster.name, &[group]).id();
        let leak = self.aws.future_leak(&site.network, &node).in_group(group).id();
        self.dies_with_cluster(&leak);
        if !self.settings.terminate_orphan_nodes {
            return Effect::Stops;
        }
        self.dies_with_cluster(&node);
        Effect::None
    }

    /// Nobody ends this node, and only its secondary interface is in the cluster's group.
    fn surviving_node(&mut self) -> Effect {
        let site = self.site;
        let node = self.aws.node(&site.network, &site.cluster.name, &[]).id();
        let secondary = self.aws.pod_interface(&site.network, &node).in_group(&site.cluster_group).id();
        self.allow(&secondary, |aws, site| site.cluster.is_over(aws) && is_ending(aws, site));
        self.needs_stack(Effect::Stops).max(Effect::HoldsVpc)
    }

    fn unknown_interface(&mut self) -> Effect {
        let unknown = self.aws.interface(&self.site.network, "").in_group(&self.site.cluster_group).id();
        if !self.settings.remove_unowned_interfaces {
            return Effect::Stops;
        }
        let owner = self.vpc_owner.cloned();
        self.allow(&unknown, move |aws, site| {
            is_ending(aws, site) || owner.as_ref().is_some_and(|it| is_network_ending(aws, it))
        });
        self.needs_stack(Effect::Stops)
    }

    fn lambda_interface(&mut self) -> Effect {
        let group = self.late_group();
        let id = self.aws.service_interface(&self.site.network, "AWS Lambda VPC ENI-hook").in_group(group).id();
        self.aws.after(minutes(self.rng.i64(10..60)), move |aws| drop(aws.has.interfaces.remove(&id)));
        Effect::Delays
    }
}

/// Its cluster's group is going: its stack is being deleted, or an operator says so.
fn is_ending(aws: &Account, site: &Site) -> bool {
    match site.cluster_stack() {
        Some(stack) => is_condemned(aws, stack),
        None => site.group_stated.is_over(TimeDelta::zero(), aws) || is_destroyed_aloud(aws, site),
    }
}

/// The same for the VPC of a site that has its own.
fn is_network_ending(aws: &Account, owner: &Site) -> bool {
    match owner.cluster_stack() {
        Some(stack) => is_condemned(aws, stack),
        None => owner.vpc_stated.is_over(TimeDelta::zero(), aws) || is_destroyed_aloud(aws, owner),
    }
}

/// Terraform has deleted the cluster, and means to go on with the rest.
fn is_destroyed(aws: &Account, site: &Site) -> bool {
    site.is_terraforms() && site.fate == Fate::Ends && site.cluster.is_over(aws)
}

fn is_destroyed_aloud(aws: &Account, site: &Site) -> bool {
    site.is_overheard.get() && is_destroyed(aws, site)
}
