//! The rules for GuardDuty's endpoint and security group. Neither is tagged with a cluster, so they are removed only if
//! their VPC is being deleted.

use itertools::Itertools;

use super::Rules;
use crate::inventory::all_known;
use crate::model::resource_type::VPC;
use crate::model::{Endpoint, SecurityGroup, Subnet, VpcId};
use crate::plan::candidate::{Candidate, Change, Deleter, Doom, Purpose};
use crate::plan::deletion::NetworkPart;
use crate::plan::objection::{Judged, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::users::Resource;
use crate::recognise::{self, InterfaceMaker};

impl<'a> Rules<'a> {
    /// Proposes deleting an endpoint. GuardDuty's is the only endpoint that is ever removed.
    pub fn guardduty_endpoint(&self, endpoint: &'a Endpoint) -> Judged<Candidate<'a>> {
        stop_if(endpoint.state == "deleting", WaitReason::BeingReleased("PrivateLink"))?;
        stop_if(!recognise::is_guardduty_endpoint(endpoint), KeepReason::NeverRemoved)?;
        self.has_no_other_owner(&endpoint.id, &endpoint.tags, None)?;
        let deleter = match self.deleter_of_whole_vpc(&endpoint.vpc)? {
            None if self.deletion.tree().is_none() => self.deleter_of_all(self.subnets_of(endpoint)?)?,
            deleter => deleter,
        };
        self.guardduty_candidate(Change::DeleteEndpoint(endpoint), &endpoint.vpc, deleter)
    }

    pub fn guardduty_group(&self, group: &'a SecurityGroup) -> Judged<Candidate<'a>> {
        self.has_no_other_owner(&group.id, &group.tags, group.account.as_ref())?;
        let deleter = self.deleter_of_whole_vpc(&group.vpc)?;
        self.once_unused(self.guardduty_candidate(Change::DeleteGroup(group), &group.vpc, deleter)?, group)
    }

    /// The deletion's own cluster and nodes are not bystanders. Even so, GuardDuty's things stay for as long as any of
    /// them runs, because their deletion may yet fail and they would then go unmonitored.
    fn guardduty_candidate(
        &self,
        change: Change<'a>,
        vpc: &'a VpcId,
        deleter: Option<Deleter>,
    ) -> Judged<Candidate<'a>> {
        let doom = Doom { by: deleter.ok_or(KeepReason::VpcNotDoomed)?, affects: Resource::Vpc(vpc) };
        self.no_compute_in(vpc)?;
        Ok(Candidate::new(change, Proof::VpcEmpty, Purpose::Finishes(doom)))
    }

    /// Who is deleting the whole VPC. In a stack's job, a doomed subnet is enough if the same stack deletes the VPC.
    /// Otherwise the VPC itself must be doomed, or the operator must be deleting all its subnets.
    pub fn deleter_of_whole_vpc(&self, vpc: &VpcId) -> Judged<Option<Deleter>> {
        if self.deletion.tree().is_some() {
            let goes = self.network_is_doomed(vpc)? && self.deletion.deletes(self.inventory, Some(VPC), vpc)?;
            return Ok(goes.then_some(Deleter::Service));
        }
        match self.doom_of_vpc(vpc)? {
            Some(doom) => Ok(Some(doom.by)),
            None if !self.network_is_doomed(vpc)? => Ok(None),
            None => {
                let deleter = self.deleter_of_all(self.inventory.subjects.subnets_in.get(vpc)?.iter().collect())?;
                Ok(deleter.filter(|deleter| *deleter == Deleter::Operator))
            }
        }
    }

    /// Who is deleting all these subnets. `None` unless there is a subnet and each is doomed. If any of them is doomed
    /// only by refused calls, that weaker evidence is the answer for all.
    fn deleter_of_all(&self, subnets: Vec<&'a Subnet>) -> Judged<Option<Deleter>> {
        let dooms = subnets.into_iter().map(|subnet| self.doom_of(NetworkPart::subnet(subnet))).collect_vec();
        let dooms: Vec<_> = dooms.into_iter().try_collect()?;
        let deleters: Option<Vec<_>> = dooms.into_iter().map(|doom| Some(doom?.by)).collect();
        Ok(deleters.and_then(|all| all.into_iter().min_by_key(|deleter| *deleter != Deleter::RefusedCalls)))
    }

    /// The subnets that an endpoint is in. The list is empty if EC2 does not list one of them.
    fn subnets_of(&self, endpoint: &Endpoint) -> Judged<Vec<&'a Subnet>> {
        let interfaces = self.inventory.candidates.interfaces_in.get(&endpoint.vpc)?.iter();
        let its_own =
            interfaces.filter(|it| recognise::of_interface(it) == InterfaceMaker::Endpoint { id: &endpoint.id });
        let subnets = all_known(its_own.map(|interface| self.inventory.subjects.subnets.find(&interface.subnet)))?;
        Ok(subnets.into_iter().collect::<Option<_>>().unwrap_or_default())
    }
}
