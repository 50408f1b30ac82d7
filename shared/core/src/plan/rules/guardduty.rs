//! GuardDuty's endpoint and group. They carry no cluster's name, so only the end of the VPC can condemn them.

use itertools::Itertools;

use super::Rules;
use crate::inventory::all_known;
use crate::model::resource_type::VPC;
use crate::model::{Endpoint, SecurityGroup, Subnet};
use crate::plan::candidate::{Candidate, Change, Deleter, Doom, Purpose};
use crate::plan::deletion::NetworkPart;
use crate::plan::objection::{Judged, stop_if};
use crate::plan::reasons::{KeepReason, Proof, WaitReason};
use crate::plan::users::Resource;
use crate::recognise::{self, InterfaceMaker};

impl<'a> Rules<'a> {
    /// Only GuardDuty's endpoint is ever removed.
    pub fn guardduty_endpoint(&self, endpoint: &'a Endpoint) -> Judged<Candidate<'a>> {
        stop_if(endpoint.state == "deleting", WaitReason::BeingReleased("PrivateLink"))?;
        stop_if(!recognise::is_guardduty_endpoint(endpoint), KeepReason::NeverRemoved)?;
        self.unclaimed(&endpoint.id, &endpoint.tags, None)?;
        let deleter = match self.deleter_of_whole_vpc(&endpoint.vpc)? {
            None if self.deletion.tree().is_none() => self.deleter_of_all(self.subnets_of(endpoint)?)?,
            deleter => deleter,
        };
        self.guardduty(Change::DeleteEndpoint(endpoint), &endpoint.vpc, deleter)
    }

    pub fn guardduty_group(&self, group: &'a SecurityGroup) -> Judged<Candidate<'a>> {
        self.unclaimed(&group.id, &group.tags, group.account.as_ref())?;
        let deleter = self.deleter_of_whole_vpc(&group.vpc)?;
        self.once_unused(self.guardduty(Change::DeleteGroup(group), &group.vpc, deleter)?, group)
    }

    /// The deletion's own cluster and nodes are no bystanders. They are guarded all the same for as long as they run,
    /// because their deletion may yet fail.
    fn guardduty(&self, change: Change<'a>, vpc: &'a str, deleter: Option<Deleter>) -> Judged<Candidate<'a>> {
        let doom = Doom { by: deleter.ok_or(KeepReason::VpcNotDoomed)?, forecast: Resource::Vpc(vpc) };
        self.no_compute_in(vpc)?;
        Ok(Candidate::new(change, Proof::VpcEmpty, Purpose::Finishes(doom)))
    }

    /// With a stack, a doomed subnet is enough if the VPC goes with that same stack. With none, the VPC must be doomed,
    /// or the operator must be deleting all its subnets.
    pub fn deleter_of_whole_vpc(&self, vpc: &str) -> Judged<Option<Deleter>> {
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

    /// Returns `None` unless there are subnets and each is doomed. Refused calls are the weaker evidence, so they count
    /// as the deleter of all if they are that of any.
    fn deleter_of_all(&self, subnets: Vec<&'a Subnet>) -> Judged<Option<Deleter>> {
        let dooms = subnets.into_iter().map(|subnet| self.doom_of(NetworkPart::subnet(subnet))).collect_vec();
        let dooms: Vec<_> = dooms.into_iter().try_collect()?;
        let deleters: Option<Vec<_>> = dooms.into_iter().map(|doom| Some(doom?.by)).collect();
        Ok(deleters.and_then(|all| all.into_iter().min_by_key(|deleter| *deleter != Deleter::RefusedCalls)))
    }

    /// Is empty if EC2 does not list one of them.
    fn subnets_of(&self, endpoint: &Endpoint) -> Judged<Vec<&'a Subnet>> {
        let interfaces = self.inventory.candidates.interfaces_in.get(&endpoint.vpc)?.iter();
        let its_own =
            interfaces.filter(|it| recognise::of_interface(it) == InterfaceMaker::Endpoint { id: &endpoint.id });
        let subnets = all_known(its_own.map(|interface| self.inventory.subjects.subnets.find(&interface.subnet)))?;
        Ok(subnets.into_iter().collect::<Option<_>>().unwrap_or_default())
    }
}
