//! Follows the chain from each stuck resource: what holds it, and what holds that in turn.

use std::collections::BTreeSet;

use super::Blocker;
use super::findings::Findings;
use crate::inventory::Known;
use crate::memory::MAX_REMEMBERED;
use crate::model::resource_type::{ATTACHMENT, NODEGROUP};
use crate::model::*;
use crate::plan::hindrance::Hindrance;
use crate::plan::kind::Kind;
use crate::plan::objection::Objection;
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::plan::scope::{ChainStart, StartKind};
use crate::plan::thing::{Detail, Thing};
use crate::recognise::{self, GroupMaker, InterfaceMaker, OwningCluster};

impl<'a> Findings<'a> {
    pub fn follow(&mut self, start: &'a ChainStart<'a>) {
        let outcome = match &start.kind {
            StartKind::Group(group) => self.blockers_of_group(start, group),
            StartKind::Subnet(subnet) => self.interfaces_in(start, &subnet.vpc, |it| it.subnet == subnet.id),
            StartKind::Attachment(vpc) => self.interfaces_in(start, vpc, |it| it.has_public_address),
            StartKind::Vpc(vpc) => self.contents_of(start, vpc),
            StartKind::NextVpc(vpc) => self.dead_groups_in(start, vpc),
            StartKind::Gateway(gateway) => return self.attachment_of(start, gateway),
            StartKind::Range(association) => self.subnets_in_range(start, association),
            StartKind::Cluster(name) => self.blockers_of_cluster(start, name),
            StartKind::Leftovers { cluster, vpc, ending: true } => self.leaks_of(start, cluster, vpc),
            StartKind::Leftovers { cluster, vpc, ending: false } => self.leftovers_of(start, cluster, vpc),
            StartKind::Decided(thing, objection) => {
                return self.add_all(start, [Blocker::staying((**thing).clone(), objection.clone())]);
            }
            // A role's blockers are judged in `retry.rs`, because they are removed only just before a retry.
            StartKind::Role(_) => Ok(()),
        };
        self.add_if_unreadable(start, outcome);
    }

    /// Adds a kept finding if the blockers could not be listed, since anything might be among them.
    pub fn add_if_unreadable(&mut self, start: &ChainStart<'_>, outcome: Known<()>) {
        if let Err(unknown) = outcome {
            let thing = Thing::new(Kind::Other, &start.stuck.id, "what holds it", Detail::Unseen);
            self.add_all(start, [Blocker::staying(thing, unknown)]);
        }
    }

    pub fn add_all(&mut self, start: &ChainStart<'_>, blockers: impl IntoIterator<Item = Blocker>) {
        for blocker in blockers {
            self.add_with_fronts(start, &start.stuck.id, blocker);
        }
    }

    /// Adds a blocker. If it is an application load balancer, also adds the network load balancers that forward to it,
    /// which hold it in turn.
    fn add_with_fronts(&mut self, start: &ChainStart<'_>, held: &str, blocker: Blocker) {
        let (walk, id, vpc) = (self.walk, blocker.thing.id.clone(), blocker.thing.vpc.clone().unwrap_or_default());
        let is_fronted = matches!(
            blocker.judged,
            Err(Objection::Wait(WaitReason::AfterFront(_)) | Objection::Keep(KeepReason::UsedBy(_)))
        );
        let goes = blocker.thing.kind == Kind::LoadBalancer && blocker.would_go();
        let is_new = self.add(start, held, blocker);
        if !is_new {
            return;
        }
        if goes && id.starts_with("arn:") {
            self.remember_target_groups_of(&id, &vpc);
        }
        if !is_fronted {
            return;
        }
        for group in walk.rules.fronts_of(&id, &vpc).into_iter().flatten() {
            if let Some(blocker) = walk.target_group(group) {
                self.add(start, &id, blocker);
            }
            let fronts =
                walk.inventory.balancers_in(&vpc).into_iter().flatten().filter(|it| group.balancers.contains(&it.id));
            for front in fronts.filter_map(|front| walk.balancer(front)) {
                self.add(start, &group.arn, front);
            }
        }
    }

    fn remember_target_groups_of(&mut self, balancer: &str, vpc: &VpcId) {
        let groups = self.walk.inventory.target_groups_in(vpc).into_iter().flatten();
        let room = MAX_REMEMBERED.saturating_sub(self.memory.target_groups.len());
        let its_own = groups.filter(|group| group.balancers.iter().any(|it| it == balancer)).take(room);
        self.memory.target_groups.extend(its_own.map(|group| (group.arn.clone(), vpc.to_owned())));
    }

    /// Adds the target groups of the load balancers that the job removes. A target group holds nothing, so no chain
    /// would lead to it.
    pub fn follow_target_groups(&mut self) {
        let walk = self.walk;
        let Some(start) = walk.scope.starts.first() else { return };
        for (arn, vpc) in std::mem::take(&mut self.memory.target_groups) {
            let group = walk.inventory.target_groups_in(&vpc).map(|all| all.iter().find(|group| group.arn == arn));
            if group != Ok(None) {
                self.memory.target_groups.insert(arn, vpc);
            }
            if let Some(blocker) = group.ok().flatten().and_then(|it| walk.target_group(it)).filter(|it| !it.is_kept())
            {
                self.add_beside(start, blocker);
            }
        }
    }

    fn interfaces_in(&mut self, start: &ChainStart<'_>, vpc: &VpcId, holds: impl Fn(&Interface) -> bool) -> Known<()> {
        let walk = self.walk;
        let interfaces = walk.inventory.candidates.interfaces_in.get(vpc)?;
        self.add_all(start, interfaces.iter().filter(|it| holds(it)).filter_map(|it| walk.owner_of_eni(it)));
        Ok(())
    }

    fn blockers_of_group(&mut self, start: &ChainStart<'_>, group: &'a SecurityGroup) -> Known<()> {
        let walk = self.walk;
        let (members, rules) = (walk.inventory.interfaces_using(group), walk.rules_naming(group));
        for blocker in members?.into_iter().filter_map(|it| walk.owner_of_eni(it)) {
            self.add_with_fronts(start, &group.id, blocker);
        }
        for blocker in rules?.into_iter().filter_map(|(rule, owning_group)| walk.rule(rule, owning_group, group)) {
            self.add(start, &group.id, blocker);
        }
        Ok(())
    }

    /// Adds a group that is itself a blocker. Unless the group is kept for a reason of its own, also adds what holds
    /// the group.
    fn group(&mut self, start: &ChainStart<'_>, group: &'a SecurityGroup) -> Known<()> {
        if recognise::of_group(group) != GroupMaker::Unknown {
            self.walk.prefetch_rules_naming(group);
        }
        let Some(blocker) = self.walk.group(group) else { return Ok(()) };
        let may_go = !blocker.is_kept() || matches!(blocker.judged, Err(Objection::Keep(KeepReason::UsedBy(_))));
        let is_new = self.add(start, &start.stuck.id, blocker);
        if is_new && may_go {
            self.blockers_of_group(start, group)?;
        }
        Ok(())
    }

    fn contents_of(&mut self, start: &ChainStart<'_>, vpc: &VpcId) -> Known<()> {
        let (walk, inventory) = (self.walk, self.walk.inventory);
        run_all([
            self.interfaces_in(start, vpc, |_| true),
            (inventory.candidates.endpoints_in.get(vpc))
                .map(|all| self.add_all(start, all.iter().filter_map(|it| walk.endpoint(it)))),
            self.groups_in(start, vpc, |_| true),
            // Target groups hold nothing. Those of a dead cluster are removed with the VPC, and the others are not
            // mentioned.
            inventory.target_groups_in(vpc).map(|all| {
                let made = all.iter().filter(|it| recognise::controller(&it.tags).is_some());
                self.add_all(start, made.filter_map(|it| walk.target_group(it)).filter(|it| !it.is_kept()));
            }),
        ])
    }

    fn groups_in(
        &mut self,
        start: &ChainStart<'_>,
        vpc: &VpcId,
        is_in_scope: impl Fn(&SecurityGroup) -> bool,
    ) -> Known<()> {
        let groups = self.walk.inventory.candidates.groups_in.get(vpc)?;
        run_all(groups.iter().filter(|it| is_in_scope(it)).map(|group| self.group(start, group)))
    }

    /// Removes dead clusters' groups from a VPC before the deletion reaches it. In a stack's job, a group that cannot
    /// go yet is left until the stack reaches the VPC. For an operator it is listed at once, so that they are asked
    /// only once.
    fn dead_groups_in(&mut self, start: &ChainStart<'_>, vpc: &VpcId) -> Known<()> {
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
                self.group(start, group)?;
            }
        }
        Ok(())
    }

    /// Adds the route tables, gateways and other parts that hold a VPC without having an ENI. The janitor never removes
    /// these, so they are read only at the end.
    pub fn add_components(&mut self) {
        for start in &self.walk.scope.starts {
            let outcome = match start.kind {
                StartKind::Vpc(vpc) => {
                    run_all([self.components_of(start, vpc), self.regional_nat_gateways(start, vpc)])
                }
                StartKind::Attachment(vpc) => self.regional_nat_gateways(start, vpc),
                _ => Ok(()),
            };
            self.add_if_unreadable(start, outcome);
        }
    }

    fn components_of(&mut self, start: &ChainStart<'_>, vpc: &VpcId) -> Known<()> {
        let subjects = &self.walk.inventory.subjects;
        let (subnets, components) = (subjects.subnets_in.get(vpc), subjects.components_in.get(vpc));
        let is_detached_by_stack = self.stack_detaches_from(vpc);
        let components =
            components?.iter().filter(|it| it.kind != ComponentKind::InternetGateway || !is_detached_by_stack);
        let things = subnets?
            .iter()
            .map(|it| Thing::subnet(&it.id))
            .chain(components.map(|it| Thing::component(&it.id, it.kind)));
        self.add_never_removed(start, vpc, things);
        Ok(())
    }

    fn regional_nat_gateways(&mut self, start: &ChainStart<'_>, vpc: &VpcId) -> Known<()> {
        let ids = self.walk.inventory.subjects.regional_nat_gateways_in.get(vpc)?;
        self.add_never_removed(start, vpc, ids.iter().map(|id| Thing::regional_nat_gateway(id)));
        Ok(())
    }

    fn subnets_in_range(&mut self, start: &ChainStart<'_>, association: &str) -> Known<()> {
        for subnet in self.walk.inventory.subjects.subnets_in_range.get(association)? {
            self.add_never_removed(start, &subnet.vpc, [Thing::subnet(&subnet.id)].into_iter());
        }
        Ok(())
    }

    fn add_never_removed(&mut self, start: &ChainStart<'_>, vpc: &VpcId, things: impl Iterator<Item = Thing>) {
        let walk = self.walk;
        let staying = things.filter(|it| !walk.scope.stack_will_delete(&it.id) && !walk.goes_with_vpc(it, vpc));
        self.add_all(
            start,
            staying.map(|it| Blocker::staying(Thing { vpc: Some(vpc.into()), ..it }, KeepReason::NeverRemoved)),
        );
    }

    fn stack_detaches_from(&self, vpc: &VpcId) -> bool {
        let Some(tree) = self.walk.scope.tree() else { return false };
        tree.remaining(ATTACHMENT).any(|it| it.is_understood() && tree.attached_vpc(&it.id) == Some(vpc))
    }

    fn attachment_of(&mut self, start: &ChainStart<'_>, gateway: &Gateway) {
        if let Some(vpc) = gateway.attached_to.as_deref().filter(|vpc| !self.stack_detaches_from(vpc)) {
            let detail = Detail::Attachment { gateway: gateway.id.clone() };
            let thing = Thing::new(Kind::Other, vpc, "VPC that it is attached to", detail);
            self.add_all(start, [Blocker::staying(thing, KeepReason::NeverRemoved)]);
        }
    }

    fn blockers_of_cluster(&mut self, start: &ChainStart<'_>, name: &ClusterName) -> Known<()> {
        let (scope, inventory) = (self.walk.scope, self.walk.inventory);
        let Some(cluster) = inventory.cluster(name)? else { return Ok(()) };
        if !matches!(cluster.status.as_str(), "ACTIVE" | "FAILED") {
            let busy = WaitReason::ClusterBusy { name: name.into(), status: cluster.status.clone() };
            self.add_all(start, [Blocker::staying(Thing::cluster(name), busy)]);
            return Ok(());
        }
        let mut hindrances = Hindrance::in_eks(inventory, cluster)?;
        // The stack's reason still blames capabilities after a person has deleted them. So the reason is believed only
        // if they cannot be listed.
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
                Hindrance::Nodegroup(nodegroup) => self.walk.rules.objection_to_nodegroup(nodegroup),
                Hindrance::FargateProfile { name: profile, .. }
                    if scope.deletion().takes_fargate_profile(inventory, name, profile) != Ok(false) =>
                {
                    continue;
                }
                // The gate reports deletion protection, as a veto on the retry.
                Hindrance::DeletionProtection(_) => continue,
                _ => hindrance.reason(inventory.read_at).into(),
            };
            self.add_all(start, [Blocker::staying(hindrance.thing(), objection)]);
        }
        Ok(())
    }

    /// Adds the detached pod ENIs that belong to this cluster or to no cluster.
    ///
    /// Only ENIs that are leaked, or about to be, are added. The others may be a live neighbour's spare ENIs.
    fn leaks_of(&mut self, start: &ChainStart<'_>, cluster: &ClusterName, vpc: &VpcId) -> Known<()> {
        let (walk, owners) = (self.walk, self.walk.rules.ownership);
        let interfaces = walk.inventory.candidates.interfaces_in.get(vpc)?.iter();
        let leaks = interfaces
            .filter(|it| it.is_detached() && matches!(recognise::of_interface(it), InterfaceMaker::PodNetwork(_)));
        let in_scope = leaks.filter(|interface| {
            owners.cluster_of(interface).is_ok_and(|it| it == OwningCluster::Untagged || it.mentions(cluster))
        });
        let is_taken_up = |blocker: &Blocker| match &blocker.judged {
            Ok(_)
            | Err(Objection::Wait(WaitReason::NodeEnding(_) | WaitReason::Unchecked(_) | WaitReason::NeedsYes(_))) => {
                true
            }
            // A leak is reported if the veto is on this job's cluster. A neighbour's veto is not this job's concern.
            Err(Objection::Veto(..)) => walk.gate.no_veto_on_job().is_err(),
            Err(Objection::Keep(reason)) => matches!(
                reason,
                KeepReason::Unreadable(_) | KeepReason::DamagedRecord(_) | KeepReason::Veto(Veto::VpcKeepTag(_))
            ),
            Err(Objection::Wait(_)) => false,
        };
        self.add_all(start, in_scope.filter_map(|it| walk.owner_of_eni(it)).filter(is_taken_up));
        Ok(())
    }

    fn leftovers_of(&mut self, start: &ChainStart<'_>, cluster: &ClusterName, vpc: &VpcId) -> Known<()> {
        let (walk, inventory) = (self.walk, self.walk.inventory);
        let is_its = |tags: &Tags| OwningCluster::of(tags).mentions(cluster);
        let from_controller = |tags: &Tags| is_its(tags) && recognise::controller(tags).is_some();
        run_all([
            inventory.balancers_in(vpc).map(|all| {
                self.add_all(start, all.filter(|it| from_controller(&it.tags)).filter_map(|it| walk.balancer(it)));
            }),
            inventory.target_groups_in(vpc).map(|all| {
                self.add_all(
                    start,
                    all.iter().filter(|it| from_controller(&it.tags)).filter_map(|it| walk.target_group(it)),
                );
            }),
            self.interfaces_of(start, cluster, vpc),
            self.groups_in(start, vpc, |it| is_its(&it.tags) && recognise::of_group(it) != GroupMaker::Unknown),
        ])
    }

    /// Adds a cluster's leaked ENIs, and the ENIs of its control plane, its nodes and its pods.
    fn interfaces_of(&mut self, start: &ChainStart<'_>, cluster: &ClusterName, vpc: &VpcId) -> Known<()> {
        let (walk, inventory) = (self.walk, self.walk.inventory);
        let interfaces = inventory.candidates.interfaces_in.get(vpc)?;
        if walk.rules.cluster_is_dead(cluster, vpc).is_ok() {
            self.leaks_of(start, cluster, vpc)?;
        }
        let mut nodes = BTreeSet::new();
        if interfaces.iter().any(|it| it.instance().is_some()) {
            let instances = inventory.owners.instances_in.get(&Some(vpc.into()))?.iter();
            nodes.extend(instances.filter(|it| OwningCluster::of(&it.tags).mentions(cluster)).map(|it| it.id.as_str()));
        }
        for of_node in nodes.into_iter().map(|id| inventory.interfaces_on(vpc, id)).collect::<Vec<_>>() {
            self.add_all(start, of_node?.into_iter().filter_map(|it| walk.owner_of_eni(it)));
        }
        let its_interfaces =
            interfaces.iter().filter(|interface| match (interface.instance(), recognise::of_interface(interface)) {
                (Some(_), _) => false,
                (None, InterfaceMaker::PodNetwork(_)) => {
                    walk.rules.ownership.cluster_of(interface).is_ok_and(|it| it.mentions(cluster))
                }
                (None, InterfaceMaker::ControlPlane { cluster: its }) => its == cluster && interface.is_detached(),
                (None, _) => {
                    recognise::is_nodes_primary(interface) && OwningCluster::of(&interface.tags).mentions(cluster)
                }
            });
        self.add_all(start, its_interfaces.filter_map(|it| walk.owner_of_eni(it)));
        Ok(())
    }
}

/// Runs every walk before returning the first failure, so that one denied listing does not hide what the others found.
fn run_all(walks: impl IntoIterator<Item = Known<()>>) -> Known<()> {
    walks.into_iter().collect::<Vec<_>>().into_iter().collect()
}
