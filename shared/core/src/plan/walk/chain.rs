//! Follows the chain from each stuck resource: what holds it, and what holds that in turn.

use std::collections::BTreeSet;

use super::Blocker;
use super::findings::Findings;
use crate::inventory::Known;
use crate::memory::MAX_REMEMBERED;
use crate::model::resource_type::{ATTACHMENT, NODEGROUP};
use crate::model::*;
use crate::plan::hindrance::Hindrance;
use crate::plan::objection::Objection;
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::plan::scope::{Root, Subject};
use crate::plan::thing::{Detail, Kind, Thing};
use crate::recognise::{self, GroupMaker, InterfaceMaker, Owner};

impl<'a> Findings<'a> {
    pub fn follow(&mut self, root: &'a Root<'a>) {
        let outcome = match &root.subject {
            Subject::Group(group) => self.blockers_of_group(root, group),
            Subject::Subnet(subnet) => self.interfaces_in(root, &subnet.vpc, |it| it.subnet == subnet.id),
            Subject::Attachment(vpc) => self.interfaces_in(root, vpc, |it| it.has_public_address),
            Subject::Vpc(vpc) => self.contents_of(root, vpc),
            Subject::NextVpc(vpc) => self.dead_groups_in(root, vpc),
            Subject::Gateway(gateway) => return self.attachment_of(root, gateway),
            Subject::Range(association) => self.subnets_in_range(root, association),
            Subject::Cluster(name) => self.blockers_of_cluster(root, name),
            Subject::Leftovers { cluster, vpc, ending: true } => self.leaks_of(root, cluster, vpc),
            Subject::Leftovers { cluster, vpc, ending: false } => self.leftovers_of(root, cluster, vpc),
            Subject::Settled(thing, objection) => {
                return self.add_all(root, [Blocker::staying((**thing).clone(), objection.clone())]);
            }
            // Judged with the retry, which they must come just before.
            Subject::Role(_) => Ok(()),
        };
        self.unless_unseen(root, outcome);
    }

    /// What cannot be listed may hold anything.
    pub fn unless_unseen(&mut self, root: &Root<'_>, outcome: Known<()>) {
        if let Err(unknown) = outcome {
            let thing = Thing::new(Kind::Other, &root.stuck.id, "what holds it", Detail::Unseen);
            self.add_all(root, [Blocker::staying(thing, unknown)]);
        }
    }

    pub fn add_all(&mut self, root: &Root<'_>, blockers: impl IntoIterator<Item = Blocker>) {
        for blocker in blockers {
            self.add_with_fronts(root, &root.stuck.id, blocker);
        }
    }

    /// An application balancer is held in turn by any network balancer that forwards to it.
    fn add_with_fronts(&mut self, root: &Root<'_>, held: &str, blocker: Blocker) {
        let (walk, id, vpc) = (self.walk, blocker.thing.id.clone(), blocker.thing.vpc.clone().unwrap_or_default());
        let is_fronted = matches!(
            blocker.judged,
            Err(Objection::Wait(WaitReason::AfterFront(_)) | Objection::Keep(KeepReason::UsedBy(_)))
        );
        let goes = blocker.thing.kind == Kind::LoadBalancer && blocker.would_go();
        if !self.add(root, held, blocker) {
            return;
        }
        if goes && id.starts_with("arn:") {
            self.remember_target_groups_of(&id, &vpc);
        }
        if !is_fronted {
            return;
        }
        for group in walk.rules.fronts_of(&id, &vpc).into_iter().flatten() {
            walk.target_group(group).map(|it| self.add(root, &id, it));
            let fronts =
                walk.inventory.balancers_in(&vpc).into_iter().flatten().filter(|it| group.balancers.contains(&it.id));
            fronts.filter_map(|it| walk.balancer(it)).for_each(|it| _ = self.add(root, &group.arn, it));
        }
    }

    fn remember_target_groups_of(&mut self, balancer: &str, vpc: &str) {
        let groups = self.walk.inventory.target_groups_in(vpc).into_iter().flatten();
        let room = MAX_REMEMBERED.saturating_sub(self.memory.target_groups.len());
        let its_own = groups.filter(|group| group.balancers.iter().any(|it| it == balancer)).take(room);
        self.memory.target_groups.extend(its_own.map(|group| (group.arn.clone(), vpc.to_owned())));
    }

    /// A target group holds nothing, so no chain leads to it. It goes because the job has removed its load balancer.
    pub fn follow_target_groups(&mut self) {
        let walk = self.walk;
        let Some(root) = walk.scope.roots.first() else { return };
        for (arn, vpc) in std::mem::take(&mut self.memory.target_groups) {
            let group = walk.inventory.target_groups_in(&vpc).map(|all| all.iter().find(|group| group.arn == arn));
            if group != Ok(None) {
                self.memory.target_groups.insert(arn, vpc);
            }
            if let Some(blocker) = group.ok().flatten().and_then(|it| walk.target_group(it)).filter(|it| !it.is_kept())
            {
                self.add_beside(root, blocker);
            }
        }
    }

    fn interfaces_in(&mut self, root: &Root<'_>, vpc: &str, holds: impl Fn(&Interface) -> bool) -> Known<()> {
        let walk = self.walk;
        let interfaces = walk.inventory.candidates.interfaces_in.get(vpc)?;
        self.add_all(root, interfaces.iter().filter(|it| holds(it)).filter_map(|it| walk.owner_of_eni(it)));
        Ok(())
    }

    fn blockers_of_group(&mut self, root: &Root<'_>, group: &'a SecurityGroup) -> Known<()> {
        let walk = self.walk;
        let (members, rules) = (walk.inventory.interfaces_using(group), walk.rules_naming(group));
        for blocker in members?.into_iter().filter_map(|it| walk.owner_of_eni(it)) {
            self.add_with_fronts(root, &group.id, blocker);
        }
        for blocker in rules?.into_iter().filter_map(|(rule, has_it)| walk.rule(rule, has_it, group)) {
            self.add(root, &group.id, blocker);
        }
        Ok(())
    }

    /// A group that is itself in the way, and what holds it if that is all that keeps it.
    fn group(&mut self, root: &Root<'_>, group: &'a SecurityGroup) -> Known<()> {
        if recognise::of_group(group) != GroupMaker::Unknown {
            // Asked for now, so that the owners need not be read a second time after these candidates.
            let _ = self.walk.rules_naming(group);
        }
        let Some(blocker) = self.walk.group(group) else { return Ok(()) };
        let may_go = !blocker.is_kept() || matches!(blocker.judged, Err(Objection::Keep(KeepReason::UsedBy(_))));
        if self.add(root, &root.stuck.id, blocker) && may_go {
            self.blockers_of_group(root, group)?;
        }
        Ok(())
    }

    fn contents_of(&mut self, root: &Root<'_>, vpc: &str) -> Known<()> {
        let (walk, inventory) = (self.walk, self.walk.inventory);
        all_seen([
            self.interfaces_in(root, vpc, |_| true),
            (inventory.candidates.endpoints_in.get(vpc))
                .map(|all| self.add_all(root, all.iter().filter_map(|it| walk.endpoint(it)))),
            self.groups_in(root, vpc, |_| true),
            // Target groups hold nothing. A dead cluster's go with the VPC, and nobody else's are mentioned.
            inventory.target_groups_in(vpc).map(|all| {
                let made = all.iter().filter(|it| recognise::controller(&it.tags).is_some());
                self.add_all(root, made.filter_map(|it| walk.target_group(it)).filter(|it| !it.is_kept()));
            }),
        ])
    }

    fn groups_in(&mut self, root: &Root<'_>, vpc: &str, is_in_scope: impl Fn(&SecurityGroup) -> bool) -> Known<()> {
        let groups = self.walk.inventory.candidates.groups_in.get(vpc)?;
        all_seen(groups.iter().filter(|it| is_in_scope(it)).map(|group| self.group(root, group)))
    }

    /// Clears the way before the deletion comes to it. What cannot go yet is named when a stack does come, and at once
    /// for a person, who is asked only once.
    fn dead_groups_in(&mut self, root: &Root<'_>, vpc: &str) -> Known<()> {
        let walk = self.walk;
        let groups = walk.inventory.candidates.groups_in.get(vpc).into_iter().flatten();
        for group in groups.filter(|it| recognise::of_group(it) != GroupMaker::Unknown) {
            let is_taken_up = match walk.scope.tree() {
                Some(_) => {
                    walk.inventory.interfaces_using(group).is_ok_and(|it| it.is_empty())
                        && walk.group(group).is_some_and(|it| it.judged.is_ok())
                }
                None => walk.group(group).is_some_and(|it| !it.is_kept()),
            };
            if is_taken_up {
                self.group(root, group)?;
            }
        }
        Ok(())
    }

    /// What holds a VPC or its gateway without any interface. None of it is ever removed, so it is read only at the end.
    pub fn add_components(&mut self) {
        for root in &self.walk.scope.roots {
            let outcome = match root.subject {
                Subject::Vpc(vpc) => all_seen([self.components_of(root, vpc), self.regional_nat_gateways(root, vpc)]),
                Subject::Attachment(vpc) => self.regional_nat_gateways(root, vpc),
                _ => Ok(()),
            };
            self.unless_unseen(root, outcome);
        }
    }

    fn components_of(&mut self, root: &Root<'_>, vpc: &str) -> Known<()> {
        let subjects = &self.walk.inventory.subjects;
        let (subnets, components) = (subjects.subnets_in.get(vpc), subjects.components_in.get(vpc));
        let is_detached_by_stack = self.stack_detaches_from(vpc);
        let components =
            components?.iter().filter(|it| it.kind != ComponentKind::InternetGateway || !is_detached_by_stack);
        let things = subnets?
            .iter()
            .map(|it| Thing::subnet(&it.id))
            .chain(components.map(|it| Thing::component(&it.id, it.kind)));
        self.add_never_removed(root, vpc, things);
        Ok(())
    }

    fn regional_nat_gateways(&mut self, root: &Root<'_>, vpc: &str) -> Known<()> {
        let ids = self.walk.inventory.subjects.regional_nat_gateways_in.get(vpc)?;
        self.add_never_removed(root, vpc, ids.iter().map(|id| Thing::regional_nat_gateway(id)));
        Ok(())
    }

    fn subnets_in_range(&mut self, root: &Root<'_>, association: &str) -> Known<()> {
        for subnet in self.walk.inventory.subjects.subnets_in_range.get(association)? {
            self.add_never_removed(root, &subnet.vpc, [Thing::subnet(&subnet.id)].into_iter());
        }
        Ok(())
    }

    fn add_never_removed(&mut self, root: &Root<'_>, vpc: &str, things: impl Iterator<Item = Thing>) {
        let walk = self.walk;
        let staying = things.filter(|it| !walk.scope.stack_will_delete(&it.id) && !walk.goes_with_vpc(it, vpc));
        self.add_all(
            root,
            staying.map(|it| Blocker::staying(Thing { vpc: Some(vpc.into()), ..it }, KeepReason::NeverRemoved)),
        );
    }

    fn stack_detaches_from(&self, vpc: &str) -> bool {
        let Some(tree) = self.walk.scope.tree() else { return false };
        tree.remaining(ATTACHMENT).any(|it| it.is_understood() && tree.attached_vpc(&it.id) == Some(vpc))
    }

    fn attachment_of(&mut self, root: &Root<'_>, gateway: &Gateway) {
        if let Some(vpc) = gateway.attached_to.as_deref().filter(|vpc| !self.stack_detaches_from(vpc)) {
            let detail = Detail::Attachment { gateway: gateway.id.clone() };
            let thing = Thing::new(Kind::Other, vpc, "VPC that it is attached to", detail);
            self.add_all(root, [Blocker::staying(thing, KeepReason::NeverRemoved)]);
        }
    }

    fn blockers_of_cluster(&mut self, root: &Root<'_>, name: &str) -> Known<()> {
        let (scope, inventory) = (self.walk.scope, self.walk.inventory);
        let Some(cluster) = inventory.cluster(name)? else { return Ok(()) };
        if !matches!(cluster.status.as_str(), "ACTIVE" | "FAILED") {
            let busy = WaitReason::ClusterBusy { name: name.into(), status: cluster.status.clone() };
            self.add_all(root, [Blocker::staying(Thing::cluster(name), busy)]);
            return Ok(());
        }
        let mut hindrances = Hindrance::in_eks(inventory, cluster)?;
        // The stack's reason stays after a person has deleted the capabilities, so it counts only if none can be listed.
        let mut failures = scope.tree().into_iter().flat_map(|tree| tree.resources()).filter(|it| it.id == name);
        if inventory.subjects.capability_names.get(name).is_err()
            && failures.any(|it| recognise::blames_capabilities(&it.reason))
        {
            hindrances.push(Hindrance::Capability { cluster: &cluster.name, name: None });
        }
        for hindrance in hindrances {
            let objection = match hindrance {
                Hindrance::Nodegroup(it)
                    if !it.is_ending() && scope.stack_will_delete_named(NODEGROUP, &it.id.to_string()) =>
                {
                    continue;
                }
                Hindrance::Nodegroup(nodegroup) => self.walk.rules.for_nodegroup(nodegroup),
                Hindrance::FargateProfile { name: profile, .. }
                    if scope.deletion().takes_fargate_profile(inventory, name, profile) != Ok(false) =>
                {
                    continue;
                }
                // The gate names the protection, as a veto on the retry.
                Hindrance::DeletionProtection(_) => continue,
                _ => hindrance.reason(inventory.read_at).into(),
            };
            self.add_all(root, [Blocker::staying(hindrance.thing(), objection)]);
        }
        Ok(())
    }

    /// A cluster's own detached pod interfaces, and those of no cluster.
    ///
    /// Only what is leaked, or about to be, is taken up: the rest may be a neighbour's daily business.
    fn leaks_of(&mut self, root: &Root<'_>, cluster: &str, vpc: &str) -> Known<()> {
        let (walk, owners) = (self.walk, self.walk.rules.owners);
        let interfaces = walk.inventory.candidates.interfaces_in.get(vpc)?.iter();
        let leaks = interfaces
            .filter(|it| it.is_detached() && matches!(recognise::of_interface(it), InterfaceMaker::PodNetwork(_)));
        let in_scope =
            leaks.filter(|it| owners.cluster_of(it).is_ok_and(|it| it == Owner::Untagged || it.mentions(cluster)));
        let is_taken_up = |it: &Blocker| match &it.judged {
            Ok(_)
            | Err(Objection::Wait(WaitReason::NodeEnding(_) | WaitReason::Unchecked(_) | WaitReason::NeedsYes(_))) => {
                true
            }
            // A leak that this cluster's veto shields is named. One that a neighbour's shields is not this job's news.
            Err(Objection::Veto(..)) => walk.gate.job().is_err(),
            Err(Objection::Keep(reason)) => matches!(
                reason,
                KeepReason::Unreadable(_) | KeepReason::DamagedRecord(_) | KeepReason::Veto(Veto::VpcKeepTag(_))
            ),
            Err(Objection::Wait(_)) => false,
        };
        self.add_all(root, in_scope.filter_map(|it| walk.owner_of_eni(it)).filter(is_taken_up));
        Ok(())
    }

    fn leftovers_of(&mut self, root: &Root<'_>, cluster: &str, vpc: &str) -> Known<()> {
        let (walk, inventory) = (self.walk, self.walk.inventory);
        let is_its = |tags: &Tags| Owner::of(tags).mentions(cluster);
        let from_controller = |tags: &Tags| is_its(tags) && recognise::controller(tags).is_some();
        all_seen([
            inventory.balancers_in(vpc).map(|all| {
                self.add_all(root, all.filter(|it| from_controller(&it.tags)).filter_map(|it| walk.balancer(it)));
            }),
            inventory.target_groups_in(vpc).map(|all| {
                self.add_all(
                    root,
                    all.iter().filter(|it| from_controller(&it.tags)).filter_map(|it| walk.target_group(it)),
                );
            }),
            self.interfaces_of(root, cluster, vpc),
            self.groups_in(root, vpc, |it| is_its(&it.tags) && recognise::of_group(it) != GroupMaker::Unknown),
        ])
    }

    /// A cluster's leaks, and the interfaces of its control plane, its nodes and its pods.
    fn interfaces_of(&mut self, root: &Root<'_>, cluster: &str, vpc: &str) -> Known<()> {
        let (walk, inventory) = (self.walk, self.walk.inventory);
        let interfaces = inventory.candidates.interfaces_in.get(vpc)?;
        if walk.rules.dead(vpc, cluster).is_ok() {
            self.leaks_of(root, cluster, vpc)?;
        }
        let mut nodes = BTreeSet::new();
        if interfaces.iter().any(|it| it.instance().is_some()) {
            let instances = inventory.owners.instances_in.get(&Some(vpc.into()))?.iter();
            nodes.extend(instances.filter(|it| Owner::of(&it.tags).mentions(cluster)).map(|it| it.id.as_str()));
        }
        for of_node in nodes.into_iter().map(|id| inventory.interfaces_on(vpc, id)).collect::<Vec<_>>() {
            self.add_all(root, of_node?.into_iter().filter_map(|it| walk.owner_of_eni(it)));
        }
        let its_interfaces = interfaces.iter().filter(|it| match (it.instance(), recognise::of_interface(it)) {
            (Some(_), _) => false,
            (None, InterfaceMaker::PodNetwork(_)) => {
                walk.rules.owners.cluster_of(it).is_ok_and(|it| it.mentions(cluster))
            }
            (None, InterfaceMaker::ControlPlane { cluster: its }) => its == cluster && it.is_detached(),
            (None, _) => recognise::is_nodes_primary(it) && Owner::of(&it.tags).mentions(cluster),
        });
        self.add_all(root, its_interfaces.filter_map(|it| walk.owner_of_eni(it)));
        Ok(())
    }
}

/// Runs every walk before it gives the first failure, so that one denied listing does not hide what the others found.
fn all_seen(walks: impl IntoIterator<Item = Known<()>>) -> Known<()> {
    walks.into_iter().collect::<Vec<_>>().into_iter().collect()
}
