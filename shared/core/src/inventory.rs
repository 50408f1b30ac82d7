//! What one look has read. It starts empty, and the observer fills it with what is asked of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::error::{CloudError, ErrorKind};
use crate::model::ClusterRecord;
use crate::model::*;
use crate::reads::{Balancing, Candidates, Owners, Subjects};
use crate::table::Field;
pub use crate::table::{Known, Table, Unknown, all_known};
use crate::target::{JobKey, Target};

/// A group with more members than this in its own VPC is not searched for members in other VPCs. That search lists
/// the members in the group's own VPC a second time, and thousands of ENIs do not fit in a function's memory twice.
const MAX_LISTED_TWICE: usize = 1000;

const GROUP_ID: Field<SecurityGroup> = Field { name: "id", values: |group| vec![&group.id] };
const NAMED_GROUPS: Field<SecurityGroup> = Field { name: "named groups", values: |group| as_strs(&group.names_groups) };
const ENI_GROUPS: Field<Interface> = Field { name: "groups", values: |interface| as_strs(&interface.groups) };
const ENI_INSTANCE: Field<Interface> =
    Field { name: "instance", values: |interface| Vec::from_iter(interface.instance()) };
const ITS_BALANCERS: Field<TargetGroup> = Field { name: "balancers", values: |group| as_strs(&group.balancers) };
const BALANCER_GROUPS: Field<Balancer> = Field { name: "groups", values: |balancer| as_strs(&balancer.groups) };
pub(crate) const ID_OR_PATH: Field<Balancer> =
    Field { name: "id", values: |balancer| vec![&balancer.id, balancer.path()] };

fn as_strs(ids: &[String]) -> Vec<&str> {
    ids.iter().map(String::as_str).collect()
}

/// The facts of one look. [`crate::reads`] lists its tables.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub account: String,
    pub region: String,
    /// When the look began.
    pub read_at: Time,
    pub subjects: Subjects,
    pub candidates: Candidates,
    pub balancing: Balancing,
    pub owners: Owners,
    pub records: Records,
    /// The reads that were denied or refused.
    pub failures: Vec<CloudError>,
    /// Every cluster that this look has seen, also in reads that it has since made again.
    pub sightings: Vec<ClusterRecord>,
    /// In a look that is acted on, a balancer's targets prove nothing if they were read before this.
    #[serde(skip)]
    pub(crate) targets_fresh_since: Option<Time>,
}

/// What the janitor has on record. Like the owners, it is read after the last candidate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Records {
    pub clusters_in: Table<VpcIdBuf, VpcRecords>,
    /// Whether a cluster of this name was proved dead in any VPC.
    pub proven_gone: Table<ClusterNameBuf, bool>,
    pub jobs: Table<JobKey, JobState>,
    /// For the command, whose own job starts from nothing.
    pub earlier_jobs: Table<JobKey, Option<EarlierJobs>>,
}

/// What the closed jobs of one stack or nodegroup saw in its way, in any run and in a deployed janitor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierJobs {
    pub blocked: BTreeSet<String>,
    pub was_blocked_by_kubernetes: bool,
    /// As [`crate::memory::Memory::handed_back_at`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handed_back_at: Option<Time>,
}

/// The recorded clusters of one VPC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VpcRecords {
    pub clusters: Vec<ClusterRecord>,
    /// The keys of the jobs that were run for their deletions, and whether each is open.
    pub jobs: Vec<(JobKey, bool)>,
    /// By cluster: a record that does not open, and why.
    pub damaged: BTreeMap<ClusterNameBuf, String>,
}

impl VpcRecords {
    pub(crate) fn open_job_of(&self, cluster: &ClusterName) -> Option<&JobKey> {
        self.jobs.iter().find(|(key, is_open)| *is_open && key.cluster() == cluster).map(|(key, _)| key)
    }

    pub(crate) fn has_job_of(&self, cluster: &ClusterName) -> bool {
        self.jobs.iter().any(|(key, _)| key.cluster() == cluster)
    }
}

/// Any job, as other jobs see it. The default is that of a job that does not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobState {
    pub open: bool,
    /// When somebody last made a call to delete its target that AWS refused, and when before that.
    pub refused_at: Option<Time>,
    pub refused_before: Option<Time>,
}

impl Inventory {
    pub fn new(account: &str, region: &str, read_at: Time) -> Self {
        Self { account: account.into(), region: region.into(), read_at, ..Self::default() }
    }

    /// EKS is not asked about a name that it would reject, such as a kOps cluster's.
    pub fn cluster(&self, name: &ClusterName) -> Known<Option<&Cluster>> {
        if is_cluster_name(name) { Ok(self.owners.cluster.get(name)?.as_ref()) } else { Ok(None) }
    }

    /// The cluster of this name, if it may live in this VPC.
    pub(crate) fn cluster_in(&self, name: &ClusterName, vpc: &VpcId) -> Known<Option<&Cluster>> {
        Ok(self.cluster(name)?.filter(|cluster| cluster.may_live_in(vpc)))
    }

    pub fn nodegroups_of(&self, cluster: &ClusterName) -> Known<Vec<&Nodegroup>> {
        let ids = self.owners.nodegroup_names.get(cluster)?.iter();
        let ids = ids.map(|name| NodegroupId { cluster: cluster.into(), name: name.clone() });
        let found: Vec<_> = ids.map(|id| self.subjects.nodegroup.get(&id).map(Option::as_ref)).collect();
        found.into_iter().filter_map(Known::transpose).collect()
    }

    /// A group of this VPC, from the VPC's listing if that has been read.
    pub(crate) fn group(&self, vpc: &VpcId, id: &str) -> Known<Option<&SecurityGroup>> {
        let groups = &self.candidates.groups_in;
        match groups.peek(vpc).and_then(|_| groups.search(vpc, &GROUP_ID, id).ok()?.pop()) {
            Some(group) => Ok(Some(group)),
            None => self.subjects.groups.find(id),
        }
    }

    /// The ENIs that are in a group, in any VPC: a group can be associated with VPCs other than its own. For a very large
    /// group, only the members in its own VPC are returned.
    pub(crate) fn interfaces_using(&self, group: &SecurityGroup) -> Known<Vec<&Interface>> {
        let candidates = &self.candidates;
        let in_any_vpc = || candidates.interfaces_using.search(&group.id, &ENI_GROUPS, &group.id);
        if !candidates.interfaces_in.is_asked_for(&group.vpc) {
            return in_any_vpc();
        }
        let mut members = candidates.interfaces_in.search(&group.vpc, &ENI_GROUPS, &group.id)?;
        // Neither a group nor a rule that names it is removed while it has members, so these are enough to keep both.
        if members.len() > MAX_LISTED_TWICE || members.iter().any(|member| member.is_crowd()) {
            return Ok(members);
        }
        match in_any_vpc() {
            // A look reads the missing listing and plans again before it acts. So the listing stays unread only in a
            // saved inventory, on which nothing acts.
            Err(Unknown::NotRead) => {}
            answer => members.extend(answer?.into_iter().filter(|member| member.vpc != group.vpc)),
        }
        Ok(members)
    }

    /// The groups of the same VPC that have a rule which names this group. It may be among them itself.
    pub(crate) fn groups_naming(&self, group: &SecurityGroup) -> Known<Vec<&SecurityGroup>> {
        self.candidates.groups_in.search(&group.vpc, &NAMED_GROUPS, &group.id)
    }

    /// The ENI that has this private address.
    pub(crate) fn interface_at(&self, vpc: &VpcId, address: std::net::IpAddr) -> Known<Option<&Interface>> {
        Ok(self.candidates.interfaces_in.get(vpc)?.iter().find(|interface| interface.has_address(address)))
    }

    /// Whether the VPC's listing has been read, and has merged some of its ENIs into a crowd.
    pub(crate) fn has_crowd(&self, vpc: &VpcId) -> bool {
        self.candidates.interfaces_in.peek(vpc).is_some_and(|all| all.last().is_some_and(Interface::is_crowd))
    }

    /// All of an instance's, from its VPC's listing if that has been read and names each one.
    pub(crate) fn interfaces_on(&self, vpc: &VpcId, instance: &str) -> Known<Vec<&Interface>> {
        let candidates = &self.candidates;
        match candidates.interfaces_in.peek(vpc).is_some() && !self.has_crowd(vpc) {
            true => candidates.interfaces_in.search(vpc, &ENI_INSTANCE, instance),
            false => candidates.interfaces_on.search(instance, &ENI_INSTANCE, instance),
        }
    }

    pub fn balancers_in(&self, vpc: &VpcId) -> Known<impl Iterator<Item = &Balancer> + use<'_>> {
        let (candidates, vpc) = (&self.candidates, Some(vpc.to_owned()));
        let (classic, v2) = (candidates.classic_balancers_in.get(&vpc), candidates.v2_balancers_in.get(&vpc));
        Ok(classic?.iter().chain(v2?))
    }

    pub(crate) fn balancers_using(&self, group: &SecurityGroup) -> Known<Vec<&Balancer>> {
        self.search_balancers(&group.vpc, &BALANCER_GROUPS, &group.id)
    }

    pub(crate) fn balancers_in_front_of(&self, group: &TargetGroup) -> Known<Vec<&Balancer>> {
        Ok(all_known(group.balancers.iter().map(|id| self.search_balancers(&group.vpc, &ID_OR_PATH, id)))?.concat())
    }

    fn search_balancers(&self, vpc: &VpcId, field: &Field<Balancer>, value: &str) -> Known<Vec<&Balancer>> {
        let listings = [&self.candidates.classic_balancers_in, &self.candidates.v2_balancers_in];
        Ok(all_known(listings.map(|listing| listing.search(&Some(vpc.to_owned()), field, value)))?.concat())
    }

    pub(crate) fn target_groups_in(&self, vpc: &VpcId) -> Known<&Vec<TargetGroup>> {
        self.candidates.target_groups_in.get(&Some(vpc.to_owned()))
    }

    pub fn target_groups_behind(&self, balancer: &Balancer) -> Known<Vec<&TargetGroup>> {
        self.candidates.target_groups_in.search(&Some(balancer.vpc.clone()), &ITS_BALANCERS, &balancer.id)
    }

    /// The root above a stack, which may be the stack itself.
    pub fn root_of(&self, name_or_id: &StackId) -> Known<Option<&Stack>> {
        match self.subjects.stack.get(name_or_id)? {
            Some(Stack { root: Some(root), .. }) => Ok(self.subjects.stack.get(root)?.as_ref()),
            stack => Ok(stack.as_ref()),
        }
    }

    /// Whether the stack has a service role, and IAM no longer has that.
    pub(crate) fn lacks_service_role(&self, root: &Stack) -> Known<bool> {
        let name = root.service_role.as_ref().and_then(|arn| arn.rsplit('/').next());
        name.map_or(Ok(false), |name| Ok(self.candidates.role.get(name)?.is_none()))
    }

    /// `None` if the template does not show the resource.
    pub(crate) fn declaration(&self, stack: &StackId, logical_id: &str) -> Known<Option<Declaration>> {
        Ok(unless_forgotten(self.subjects.template.get(stack))?.and_then(|it| it.get(logical_id)).copied())
    }

    /// Whether a job's target no longer exists. A deleted cluster counts as gone with its VPC.
    pub fn is_gone(&self, target: &Target) -> Known<bool> {
        let (subjects, vpcs) = (&self.subjects, &self.owners.vpcs);
        Ok(match target {
            Target::Stack { id } => subjects.stack.get(id)?.as_ref().is_none_or(|it| it.status == DELETE_COMPLETE),
            Target::Nodegroup { id, .. } => subjects.nodegroup.get(id)?.is_none(),
            Target::SecurityGroup { id } => subjects.groups.find(id)?.is_none(),
            Target::Subnet { id } => subjects.subnets.find(id)?.is_none(),
            Target::Gateway { id } => subjects.gateways.find(id)?.is_none_or(|it| it.attached_to.is_none()),
            Target::Vpc { id } | Target::Resources { vpc: id, .. } => vpcs.find(id)?.is_none(),
            Target::DeletedCluster(record) => vpcs.find(&record.vpc)?.is_none(),
            Target::RefusedCluster { name, .. } => self.cluster(name)?.is_none(),
            Target::Cluster { .. } | Target::BadRequest { .. } => false,
        })
    }

    /// The stored job of a target.
    pub(crate) fn job_of(&self, target: &Target) -> Known<JobState> {
        self.records.jobs.get(&target.key(&self.region)).copied()
    }
}

/// `None` for a stack that CloudFormation has forgotten.
pub(crate) fn unless_forgotten<T>(answer: Known<T>) -> Known<Option<T>> {
    match answer {
        Err(Unknown::Failed(error)) if error.kind == ErrorKind::Gone => Ok(None),
        answer => answer.map(Some),
    }
}
