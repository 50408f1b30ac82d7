//! Follows the chain from each stuck resource: what holds it, and what holds that in turn.

use std::collections::BTreeSet;

use super::findings::Findings;
use super::rules::Holder;
use super::scope::{Root, Subject, attached_vpc};
use super::verdict::Hold;
use super::{Kind, Pending, Refusal, Thing};
use crate::inventory::Known;
use crate::makers::{self, GroupMaker, InterfaceMaker, Owner};
use crate::model::*;

impl Findings<'_> {
    pub fn walk(&mut self, root: &Root<'_>) {
        let outcome = match &root.subject {
            Subject::Group(group) => self.holders_of_group(root, group),
            Subject::Subnet(subnet) => self.interfaces_in(root, &subnet.vpc, |it| it.subnet == subnet.id),
            Subject::Attachment(vpc) => self.interfaces_in(root, vpc, |it| it.has_public_address),
            Subject::Vpc(vpc) => self.contents_of(root, vpc),
            Subject::NextVpc(vpc) => self.dead_groups_in(root, vpc),
            Subject::Gateway(gateway) => return self.attachment_of(root, gateway),
            Subject::Cluster(name) => self.holders_of_cluster(root, name),
            Subject::Leftovers { cluster, vpc, ending: true } => self.leaks_of(root, cluster, vpc),
            Subject::Leftovers { cluster, vpc, ending: false } => self.leftovers_of(root, cluster, vpc),
            Subject::Held(thing, hold) => {
                return self.add_all(root, [Holder::held((**thing).clone(), hold.clone())]);
            }
            // Judged with the retry, which they must come just before.
            Subject::Role(_) => Ok(()),
        };
        self.unless_unseen(root, outcome);
    }

    /// What cannot be listed may hold anything.
    pub fn unless_unseen(&mut self, root: &Root<'_>, outcome: Known<()>) {
        if let Err(unknown) = outcome {
            self.add_all(root, [Holder::held(Thing::new(Kind::Other, &root.stuck.id, "what holds it"), unknown)]);
        }
    }

    pub fn add_all(&mut self, root: &Root<'_>, holders: impl IntoIterator<Item = Holder>) {
        for holder in holders {
            self.add(root, &root.stuck.id, holder);
        }
    }

    fn interfaces_in(&mut self, root: &Root<'_>, vpc: &str, holds: impl Fn(&Interface) -> bool) -> Known<()> {
        let judge = self.judge;
        let interfaces = judge.inventory.candidates.interfaces_in.get(vpc)?;
        self.add_all(root, interfaces.iter().filter(|it| holds(it)).filter_map(|it| judge.holder_behind(it)));
        Ok(())
    }

    fn holders_of_group(&mut self, root: &Root<'_>, group: &Group) -> Known<()> {
        let judge = self.judge;
        let (members, rules) = (judge.members(group), judge.rules_naming(group));
        for holder in members?.into_iter().filter_map(|it| judge.holder_behind(it)) {
            self.add(root, &group.id, holder);
        }
        for holder in rules?.into_iter().filter_map(|(rule, holder)| judge.rule(rule, holder, group)) {
            self.add(root, &group.id, holder);
        }
        Ok(())
    }

    /// A group that is itself in the way, and what holds it if that is all that keeps it.
    fn group(&mut self, root: &Root<'_>, group: &Group) -> Known<()> {
        let judge = self.judge;
        if makers::of_group(group) != GroupMaker::Unknown {
            // Asked for now, so that the owners need not be read a second time after these candidates.
            let _ = judge.rules_naming(group);
        }
        let Some(holder) = judge.group(group) else { return Ok(()) };
        let may_go = !holder.is_kept() || matches!(holder.judged, Err(Hold::Keep(Refusal::HeldBy(_))));
        if self.add(root, &root.stuck.id, holder) && may_go {
            self.holders_of_group(root, group)?;
        }
        Ok(())
    }

    fn contents_of(&mut self, root: &Root<'_>, vpc: &str) -> Known<()> {
        let (judge, candidates) = (self.judge, &self.judge.inventory.candidates);
        all_seen([
            self.interfaces_in(root, vpc, |_| true),
            candidates
                .endpoints_in
                .get(vpc)
                .map(|all| self.add_all(root, all.iter().filter_map(|it| judge.endpoint(it)))),
            self.groups_in(root, vpc, |_| true),
            // Target groups hold nothing. A dead cluster's go with the VPC, and nobody else's are mentioned.
            judge.target_groups_in(vpc).map(|all| {
                let made = all.iter().filter(|it| makers::controller(&it.tags).is_some());
                self.add_all(root, made.filter_map(|it| judge.target_group(it)).filter(|it| !it.is_kept()));
            }),
        ])
    }

    fn groups_in(&mut self, root: &Root<'_>, vpc: &str, is_in_scope: impl Fn(&Group) -> bool) -> Known<()> {
        let groups = self.judge.inventory.candidates.groups_in.get(vpc)?;
        all_seen(groups.iter().filter(|it| is_in_scope(it)).map(|group| self.group(root, group)))
    }

    /// Clears the way before CloudFormation comes to it. Whatever cannot go at once is named when it does come.
    fn dead_groups_in(&mut self, root: &Root<'_>, vpc: &str) -> Known<()> {
        let judge = self.judge;
        let groups = judge.inventory.candidates.groups_in.get(vpc).into_iter().flatten();
        for group in groups.filter(|it| makers::of_group(it) != GroupMaker::Unknown) {
            if judge.members(group).is_ok_and(|it| it.is_empty())
                && judge.group(group).is_some_and(|it| it.judged.is_ok())
            {
                self.group(root, group)?;
            }
        }
        Ok(())
    }

    /// What holds a VPC without any interface. None of it is ever removed, so it is read only at the end.
    pub fn walk_fixtures(&mut self) {
        for root in &self.judge.scope.roots {
            if let Subject::Vpc(vpc) = root.subject {
                let outcome = self.fixtures_of(root, vpc);
                self.unless_unseen(root, outcome);
            }
        }
    }

    fn fixtures_of(&mut self, root: &Root<'_>, vpc: &str) -> Known<()> {
        let (judge, subjects) = (self.judge, &self.judge.inventory.subjects);
        let (subnets, fixtures) = (subjects.subnets_in.get(vpc), subjects.fixtures_in.get(vpc));
        let subnets = subnets?.iter().map(|it| Thing::subnet(&it.id));
        let fixtures =
            fixtures?.iter().filter(|it| it.kind != FixtureKind::InternetGateway || !self.stack_detaches_from(vpc));
        let things: Vec<_> = subnets
            .chain(fixtures.map(|it| Thing::fixture(&it.id, it.kind)))
            .filter(|it| !judge.is_stacks(&it.id))
            .collect();
        self.add_all(root, things.into_iter().map(|thing| Holder::held(thing, Refusal::NeverRemoved)));
        Ok(())
    }

    fn stack_detaches_from(&self, vpc: &str) -> bool {
        let Some(tree) = &self.judge.scope.tree else { return false };
        tree.remaining(resource_type::ATTACHMENT)
            .any(|it| it.is_understood() && attached_vpc(tree, &it.id) == Some(vpc))
    }

    fn attachment_of(&mut self, root: &Root<'_>, gateway: &Gateway) {
        if let Some(vpc) = gateway.attached_to.as_deref().filter(|vpc| !self.stack_detaches_from(vpc)) {
            let thing = Thing { what: "VPC that it is attached to".into(), ..Thing::vpc(vpc) };
            self.add_all(root, [Holder::held(thing, Refusal::NeverRemoved)]);
        }
    }

    fn holders_of_cluster(&mut self, root: &Root<'_>, name: &str) -> Known<()> {
        let (judge, inventory) = (self.judge, self.judge.inventory);
        let Some(cluster) = inventory.cluster(name)? else { return Ok(()) };
        if !matches!(cluster.status.as_str(), "ACTIVE" | "FAILED") {
            let busy = Pending::ClusterBusy { name: name.into(), status: cluster.status.clone() };
            self.add_all(root, [Holder::held(Thing::cluster(name), busy)]);
            return Ok(());
        }
        let (nodegroups, profiles) =
            (inventory.owners.nodegroup_names.get(name), inventory.owners.fargate_profile_names.get(name));
        for id in nodegroups?.iter().map(|it| NodegroupId { cluster: name.into(), name: it.clone() }) {
            let hold: Hold = match inventory.subjects.nodegroup.get(&id)? {
                Some(it) if it.is_ending() => {
                    Pending::NodegroupBusy { id: id.clone(), status: it.status.clone() }.into()
                }
                Some(it) if !judge.is_stacks_named(resource_type::NODEGROUP, &id.to_string()) => {
                    Refusal::NodegroupAlive(it.status.clone()).into()
                }
                _ => continue,
            };
            self.add_all(root, [Holder::held(Thing::nodegroup(&id), hold)]);
        }
        for profile in profiles? {
            let listing = Some(("eks list-fargate-profiles", vec![("cluster-name", name.to_owned())]));
            let thing = Thing { listing, ..Thing::new(Kind::Other, &format!("{name}/{profile}"), "Fargate profile") };
            self.add_all(root, [Holder::held(thing, Refusal::NeverRemoved)]);
        }
        Ok(())
    }

    /// Row 1 for a cluster's own detached interfaces, and for those of no cluster.
    ///
    /// Only what is leaked, or about to be, is taken up: the rest may be a neighbour's daily business.
    fn leaks_of(&mut self, root: &Root<'_>, cluster: &str, vpc: &str) -> Known<()> {
        let judge = self.judge;
        let interfaces = judge.inventory.candidates.interfaces_in.get(vpc)?;
        let leaks = interfaces
            .iter()
            .filter(|it| it.is_detached() && matches!(makers::of_interface(it), InterfaceMaker::PodNetwork(_)));
        let in_scope = leaks
            .filter(|it| judge.owner_of(it).is_ok_and(|owner| owner == Owner::Untagged || owner.mentions(cluster)));
        let holders = in_scope.filter_map(|it| judge.holder_behind(it));
        self.add_all(root, holders.filter(|it| matches!(it.judged, Ok(_) | Err(Hold::Wait(Pending::NodeEnding(_))))));
        Ok(())
    }

    fn leftovers_of(&mut self, root: &Root<'_>, cluster: &str, vpc: &str) -> Known<()> {
        let judge = self.judge;
        let is_its = |tags: &Tags| Owner::of(tags).mentions(cluster);
        let from_controller = |tags: &Tags| is_its(tags) && makers::controller(tags).is_some();
        all_seen([
            judge.balancers_in(vpc).map(|all| {
                self.add_all(root, all.filter(|it| from_controller(&it.tags)).filter_map(|it| judge.balancer(it)));
            }),
            judge.target_groups_in(vpc).map(|all| {
                let its = all.iter().filter(|it| from_controller(&it.tags));
                self.add_all(root, its.filter_map(|it| judge.target_group(it)));
            }),
            self.interfaces_of(root, cluster, vpc),
            self.groups_in(root, vpc, |it| is_its(&it.tags) && makers::of_group(it) != GroupMaker::Unknown),
        ])
    }

    /// A cluster's leaks, and the interfaces of its nodes and pods.
    fn interfaces_of(&mut self, root: &Root<'_>, cluster: &str, vpc: &str) -> Known<()> {
        let (judge, inventory) = (self.judge, self.judge.inventory);
        let interfaces = inventory.candidates.interfaces_in.get(vpc)?;
        if judge.dead(vpc, cluster).is_ok() {
            self.leaks_of(root, cluster, vpc)?;
        }
        let mut nodes = BTreeSet::new();
        if interfaces.iter().any(|it| it.instance().is_some()) {
            let instances = inventory.owners.instances_in.get(&Some(vpc.into()))?.iter();
            nodes.extend(instances.filter(|it| Owner::of(&it.tags).mentions(cluster)).map(|it| it.id.as_str()));
        }
        let its_interfaces = interfaces.iter().filter(|it| match (it.instance(), makers::of_interface(it)) {
            (Some(id), _) => nodes.contains(id),
            (None, InterfaceMaker::PodNetwork(_)) => judge.owner_of(it).is_ok_and(|owner| owner.mentions(cluster)),
            (None, _) => false,
        });
        self.add_all(root, its_interfaces.filter_map(|it| judge.holder_behind(it)));
        Ok(())
    }
}

/// Runs every walk before it gives the first failure, so that one denied listing does not hide what the others found.
fn all_seen(walks: impl IntoIterator<Item = Known<()>>) -> Known<()> {
    walks.into_iter().collect::<Vec<_>>().into_iter().collect()
}
