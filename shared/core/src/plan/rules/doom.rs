//! Decides which resources are doomed, which means that somebody is deleting them. No other file decides that.
//!
//! A resource with the keep tag is never doomed, and a stack's resource can be doomed only by that stack.

use itertools::Itertools;

use super::{Moment, Rules};
use crate::Time;
use crate::cluster::Life;
use crate::inventory::{JobState, Known, Unknown, all_known};
use crate::model::resource_type::{ATTACHMENT, GROUP, NODEGROUP, SUBNET, VPC};
use crate::model::*;
use crate::plan::candidate::{Deleter, Doom};
use crate::plan::deletion::{Deletion, NetworkPart, PartKind};
use crate::plan::intent::Intent;
use crate::plan::objection::{Judged, Objection};
use crate::plan::users::Resource;
use crate::recognise::{self, GroupMaker, OwningCluster, is_owned_by};
use crate::target::Target;

/// The state of a cluster whose deletion began shortly before AWS refused to delete a resource in its VPC.
pub(in crate::plan) enum Teardown<'a> {
    /// The cluster is still being deleted.
    Ending(&'a Cluster),
    /// The cluster has gone, and AWS has not refused often enough since then.
    AwaitsRefusals { cluster: &'a ClusterName, gone_at: Option<Time> },
    /// The refusals show that this cluster's teardown is deleting the resource.
    Dooms { cluster: &'a ClusterName },
}

impl<'a> Rules<'a> {
    pub fn doom_of(&self, part: NetworkPart<'a>) -> Judged<Option<Doom<'a>>> {
        match part.kind {
            PartKind::Group(group) => self.doom_of_group(group),
            _ => Ok(self.deleter_of_network(part)?.map(|by| Doom { by, affects: part.resource() })),
        }
    }

    /// Who is deleting a subnet, a VPC or the attachment of a gateway.
    fn deleter_of_network(&self, part: NetworkPart<'a>) -> Judged<Option<Deleter>> {
        // A VPC with the keep tag is left to the gate, which then reports that tag for each thing in the VPC.
        if part.tags.say_keep() && !matches!(part.kind, PartKind::Vpc) {
            return Ok(None);
        }
        let kind = if matches!(part.kind, PartKind::Vpc) { VPC } else { SUBNET };
        if self.stack_has_reached(kind, part.id)? {
            return Ok(Some(Deleter::Service));
        }
        if part.tags.stack().is_some() {
            return Ok(None);
        }
        let is_claimed = self.is_in_output(part.id) || self.goes_with_cluster(part)?;
        // A log may be old, and a flag is meant for one cluster. So neither dooms a network in which another cluster
        // lives.
        let has_no_cluster = || self.ownership.clusters.living_in(part.vpc).map(|living| living.is_empty());
        if self.has_being_deleted_flag(part.id) || (is_claimed && has_no_cluster()?) {
            return Ok(Some(Deleter::Operator));
        }
        Ok(self.is_refused_in_teardown(part)?.then_some(Deleter::RefusedCalls))
    }

    pub fn doom_of_group(&self, group: &'a SecurityGroup) -> Judged<Option<Doom<'a>>> {
        let alone = |by| Ok(Some(Doom { by, affects: Resource::Group(group) }));
        let with_its_vpc = Ok(Some(Doom { by: Deleter::Operator, affects: Resource::Vpc(&group.vpc) }));
        if group.tags.say_keep() {
            return Ok(None);
        }
        if self.stack_has_reached(GROUP, &group.id)? || self.goes_with_nodegroup(group)? {
            return alone(Deleter::Service);
        }
        if group.tags.stack().is_some() {
            return Ok(None);
        }
        let is_in_output = self.is_in_output(&group.id);
        // An `apply` deletes groups too, and a log may be old. So the tool's output dooms a group only where a cluster
        // has died.
        let belongs_to_dead_cluster =
            is_in_output && self.is_any_dead(OwningCluster::of(&group.tags).cluster(), &group.vpc)?;
        if self.has_being_deleted_flag(&group.id)
            || belongs_to_dead_cluster
            || self.goes_with_cluster(NetworkPart::group(group))?
        {
            return alone(Deleter::Operator);
        }
        let is_in_dead_vpc = is_in_output && self.has_dead_cluster(&group.vpc)?;
        if is_in_dead_vpc || (self.is_made_by_person(group) && self.operator_deletes_vpc(&group.vpc)?) {
            return with_its_vpc;
        }
        if self.is_refused_in_teardown(NetworkPart::group(group))? { alone(Deleter::RefusedCalls) } else { Ok(None) }
    }

    /// Whether the job's own stack is being deleted, and CloudFormation has started to delete this resource or has
    /// failed to.
    fn stack_has_reached(&self, kind: &str, id: &str) -> Known<bool> {
        let Some(tree) = self.deletion.tree().filter(|tree| tree.root().is_being_deleted()) else { return Ok(false) };
        match self.moment {
            Moment::Now => Ok(tree.will_delete(id) && tree.remaining(kind).any(|it| it.id == id && it.is_begun())),
            Moment::AfterRetry => tree.deletes(self.inventory, Some(kind), id),
        }
    }

    /// Whether the group is the remote access group of a nodegroup that the job's deletion is deleting. EKS creates and
    /// deletes that group itself, so it is in no stack.
    fn goes_with_nodegroup(&self, group: &SecurityGroup) -> Known<bool> {
        let has_it = |nodegroup: &Nodegroup| {
            nodegroup.remote_access_group.as_ref() == Some(&group.id)
                && nodegroup.is_being_deleted()
                && !nodegroup.tags.say_keep()
        };
        match self.deletion {
            Deletion::Nodegroup(nodegroup) => Ok(has_it(nodegroup)),
            Deletion::Stack(tree) if tree.root().is_being_deleted() => {
                let begun = tree.remaining(NODEGROUP).filter(|it| it.is_begun());
                let ids = begun.filter_map(|resource| NodegroupId::parse(&resource.id)).collect_vec();
                let nodegroups = all_known(ids.iter().map(|id| self.inventory.subjects.nodegroup.get(id)))?;
                Ok(nodegroups.into_iter().flatten().any(has_it))
            }
            _ => Ok(false),
        }
    }

    /// Whether `--being-deleted` was given for this resource.
    fn has_being_deleted_flag(&self, id: &str) -> bool {
        let (stated, intent) = (&self.input.settings.stated, self.input.intent);
        stated.being_deleted && intent.counts_flags() && self.input.target.network_resources().contains(&id)
    }

    /// Whether the operator's own tool has printed that it is deleting this resource.
    pub fn is_in_output(&self, id: &str) -> bool {
        self.input.intent.counts_output() && self.input.settings.stated.by_tool.contains(id)
    }

    /// Whether `--with-vpc` or `--with-groups` covers this resource. Both flags take effect only once the job's cluster
    /// is dead.
    fn goes_with_cluster(&self, part: NetworkPart<'a>) -> Judged<bool> {
        let Deletion::Cluster { name, vpcs } = self.deletion else { return Ok(false) };
        let stated = &self.input.settings.stated;
        let is_covered = match part.kind {
            PartKind::Group(group) => {
                stated.with_groups && self.is_made_by_person(group) && is_owned_by(part.tags, name)
            }
            PartKind::Vpc => stated.with_vpc && (vpcs.len() == 1 || self.was_seen_alive_in(name, part.vpc)),
            PartKind::Subnet(_) | PartKind::Gateway => false,
        };
        if !is_covered || !self.input.intent.counts_flags() || !vpcs.contains(&part.vpc) {
            return Ok(false);
        }
        // This call is deciding whether the VPC is doomed, so a doomed VPC cannot serve as the proof that the cluster
        // is dead.
        is_proved(self.prove_dead(name, part.vpc, || Ok(false)))
    }

    fn was_seen_alive_in(&self, name: &ClusterName, vpc: &VpcId) -> bool {
        let mut seen = self.input.memory.clusters.iter();
        seen.any(|record| record.name == name && record.vpc == vpc && record.created_at.is_some())
    }

    /// Whether the group seems to come from a person or their tool: no AWS service, controller or stack is known to
    /// have made it.
    pub fn is_made_by_person(&self, group: &SecurityGroup) -> bool {
        recognise::of_group(group) == GroupMaker::Unknown
            && group.name != "default"
            && group.tags.stack().is_none()
            && self.in_this_account(group.account.as_ref()).is_ok()
    }

    fn is_any_dead<'n>(&self, clusters: impl IntoIterator<Item = &'n ClusterName>, vpc: &VpcId) -> Judged<bool> {
        let answers = clusters.into_iter().map(|name| is_proved(self.cluster_is_dead(name, vpc))).collect_vec();
        if answers.contains(&Ok(true)) { Ok(true) } else { answers.into_iter().try_fold(false, |_, answer| answer) }
    }

    /// Whether any cluster that is on record in this VPC, or that left a group there, is dead.
    fn has_dead_cluster(&self, vpc: &VpcId) -> Judged<bool> {
        self.is_any_dead(self.ownership.clusters.names_in(vpc)?.iter().map(ClusterNameBuf::as_id), vpc)
    }

    /// Whether the operator says that the VPC is being deleted. Its subnets, gateways, route tables and the groups that
    /// people made are then being deleted too.
    pub fn operator_deletes_vpc(&self, vpc: &VpcId) -> Judged<bool> {
        if !(self.has_being_deleted_flag(vpc) || self.is_in_output(vpc) || self.input.settings.stated.with_vpc) {
            return Ok(false);
        }
        Ok(self.doom_of_vpc(vpc)?.is_some_and(|doom| doom.by == Deleter::Operator))
    }

    pub fn doom_of_vpc(&self, vpc: &VpcId) -> Judged<Option<Doom<'a>>> {
        NetworkPart::find(self.inventory, vpc)?.map_or(Ok(None), |part| self.doom_of(part))
    }

    fn doom_of_attachment(&self, vpc: &VpcId) -> Judged<Option<Doom<'a>>> {
        if let Some(tree) = self.deletion.tree() {
            let attachments = tree.remaining(ATTACHMENT).filter(|it| it.is_understood());
            let mut placed = attachments.filter_map(|it| Some((it, tree.attached_vpc(&it.id)?)));
            let Some((attachment, vpc)) = placed.find(|(_, its_vpc)| *its_vpc == vpc) else { return Ok(None) };
            let is_reached = self.stack_has_reached(ATTACHMENT, &attachment.id)?;
            return Ok(is_reached.then_some(Doom { by: Deleter::Service, affects: Resource::Vpc(vpc) }));
        }
        let mut gateways = self.claimed_parts()?.into_iter().filter(|it| matches!(it.kind, PartKind::Gateway));
        gateways.find(|gateway| gateway.vpc == vpc).map_or(Ok(None), |gateway| self.doom_of(gateway))
    }

    /// The resources that may be doomed: those that the job's stack has reached, that its target names, or that the
    /// operator's tool has printed.
    pub fn claimed_parts(&self) -> Known<Vec<NetworkPart<'a>>> {
        let resources = self.deletion.tree().into_iter().flat_map(|tree| tree.resources());
        let may_be_reached = |it: &&StackResource| it.is_begun() || (self.moment == Moment::AfterRetry && it.remains());
        let subnets = resources.filter(|it| it.kind == SUBNET && is_id("subnet", &it.id)).filter(may_be_reached);
        let ids = itertools::chain!(
            subnets.map(|resource| resource.id.as_str()),
            self.input.target.network_resources(),
            self.input.settings.stated.by_tool.iter().map(String::as_str),
        );
        NetworkPart::find_all(self.inventory, ids.unique())
    }

    /// Whether the VPC, its gateway's attachment or one of its subnets is doomed by stronger evidence than refused
    /// calls.
    pub fn network_is_doomed(&self, vpc: &VpcId) -> Judged<bool> {
        let subnets = self.claimed_parts()?.into_iter().filter(|it| matches!(it.kind, PartKind::Subnet(_)));
        let of_subnets = subnets.filter(|subnet| subnet.vpc == vpc).map(|subnet| self.doom_of(subnet));
        let dooms = of_subnets.chain([self.doom_of_vpc(vpc), self.doom_of_attachment(vpc)]).collect_vec();
        let dooms: Vec<_> = dooms.into_iter().try_collect()?;
        Ok(dooms.into_iter().flatten().any(|doom| doom.by != Deleter::RefusedCalls))
    }

    /// The doomed resources that an ENI holds directly, among its groups, its subnet, the gateway's attachment and the
    /// VPC. A resource that is doomed only by refused calls is left out, because that is too little evidence for a
    /// change to an ENI.
    pub fn doomed_held_by(&self, interface: &'a Interface) -> Judged<Vec<(String, Doom<'a>)>> {
        let vpc = &*interface.vpc;
        let groups = all_known(interface.groups.iter().map(|id| self.inventory.group(vpc, id)));
        let subnet = self.inventory.subjects.subnets.find(&interface.subnet);
        let parts = groups?.into_iter().flatten().map(NetworkPart::group).chain(subnet?.map(NetworkPart::subnet));
        let mut held = Vec::new();
        for part in parts {
            held.extend(self.doom_of(part)?.map(|doom| (part.id.to_owned(), doom)));
        }
        if interface.has_public_address {
            held.extend(self.doom_of_attachment(vpc)?.map(|doom| (format!("IGW|{vpc}"), doom)));
        }
        if self.operator_deletes_vpc(vpc)? {
            held.push((vpc.into(), Doom { by: Deleter::Operator, affects: Resource::Vpc(vpc) }));
        }
        held.retain(|(_, doom)| doom.by != Deleter::RefusedCalls);
        Ok(held)
    }

    /// Whether the job helps a deletion that somebody is known to have begun. A request or a refused call is not
    /// enough, because anybody in the account can cause either.
    pub fn deletion_is_certain(&self) -> Judged<bool> {
        match self.deletion {
            Deletion::Stack(tree) => Ok(tree.root().is_being_deleted()),
            Deletion::Nodegroup(_) => Ok(true),
            Deletion::Cluster { .. } => {
                Ok(self.input.intent.is_from_operator() || matches!(self.input.target, Target::DeletedCluster(_)))
            }
            Deletion::Named(parts) => {
                let dooms: Vec<_> = parts.iter().map(|part| self.doom_of(*part)).try_collect()?;
                Ok(dooms.into_iter().flatten().any(|doom| doom.by == Deleter::Operator))
            }
            Deletion::Nothing => Ok(false),
        }
    }

    fn is_refused_in_teardown(&self, part: NetworkPart<'a>) -> Known<bool> {
        Ok(self.teardowns_refused(part)?.iter().any(|it| matches!(it, Teardown::Dooms { .. })))
    }

    /// The cluster teardowns that the refused calls to delete this resource may be part of.
    pub fn teardowns_refused(&self, part: NetworkPart<'a>) -> Known<Vec<Teardown<'a>>> {
        let id = part.id.to_owned();
        let target = match part.kind {
            _ if !matches!(self.deletion, Deletion::Named(_)) || part.tags.stack().is_some() => return Ok(Vec::new()),
            PartKind::Group(_) if *self.input.target == (Target::SecurityGroup { id: id.clone() }) => {
                self.input.target.clone()
            }
            PartKind::Subnet(_) => Target::Subnet { id },
            PartKind::Vpc => Target::Vpc { id: id.into() },
            PartKind::Group(_) | PartKind::Gateway => return Ok(Vec::new()),
        };
        // Until the refusals have been read, the answer is that there are none. That lets the resource's blockers be
        // read in the same round.
        let refusals = match self.inventory.job_of(&target) {
            Err(Unknown::NotRead) => JobState::default(),
            answer => answer?,
        };
        if refusals.refused_at.is_none() {
            return Ok(Vec::new());
        }
        let (clusters, now) = (self.ownership.clusters, self.inventory.read_at);
        let takes_it = |name: &ClusterName| !matches!(part.kind, PartKind::Group(_)) || is_owned_by(part.tags, name);
        let recorded = self.inventory.records.clusters_in.get(part.vpc)?.clusters.iter();
        let mut teardowns = Vec::new();
        for record in recorded.filter(|it| takes_it(&it.name) && Intent::may_be_teardown(refusals, it, now)) {
            let cluster = &*record.name;
            teardowns.push(match clusters.life(cluster, Some(part.vpc))? {
                Life::Alive(_) | Life::Unproven => continue,
                Life::Ending(ending) => Teardown::Ending(ending),
                Life::Dead(_) => match clusters.last_record(cluster, part.vpc)? {
                    Some(last) if Intent::refusals_count(refusals, &last, now) => Teardown::Dooms { cluster },
                    last => Teardown::AwaitsRefusals { cluster, gone_at: last.and_then(|last| last.gone_at) },
                },
            });
        }
        Ok(teardowns)
    }
}

/// Turns a proof of death into a yes or a no. A fact that could not be read remains an objection.
fn is_proved<T>(proof: Judged<T>) -> Judged<bool> {
    match proof {
        Ok(_) => Ok(true),
        Err(objection) if objection.is_lack_of_facts() => Err(objection),
        Err(Objection::Keep(_) | Objection::Wait(_) | Objection::Veto(..)) => Ok(false),
    }
}
