//! GuardDuty's endpoint and group. They carry no cluster's name, so only the end of the VPC can condemn them.

use itertools::Itertools;

use super::RuleContext;
use crate::model::{Endpoint, SecurityGroup, Tags};
use crate::plan::candidate::{Candidate, Change};
use crate::plan::input::DeletionOwner;
use crate::plan::intent::DeletionEvidence;
use crate::plan::objection::{Judged, all, stop_if};
use crate::plan::reasons::{KeepReason, Proof};
use crate::plan::scope::{Scope, Subject};
use crate::recognise::{self, InterfaceMaker};
use crate::target::Target;

impl<'a> RuleContext<'a> {
    /// `others_are_going` passes if no other interface of the VPC is to be kept.
    pub fn guardduty_endpoint(
        &self,
        endpoint: &'a Endpoint,
        others_are_going: impl FnOnce() -> Judged,
    ) -> Judged<Candidate<'a>> {
        let Endpoint { id, vpc, tags, .. } = endpoint;
        let is_doomed =
            self.vpc_is_doomed(vpc).or_else(|objection| self.subnets_are_doomed(endpoint).map_err(|_| objection));
        self.guardduty(Change::DeleteEndpoint(endpoint), (id, vpc, tags), is_doomed, others_are_going)
    }

    pub fn guardduty_group(
        &self,
        group: &'a SecurityGroup,
        others_are_going: impl FnOnce() -> Judged,
    ) -> Judged<Candidate<'a>> {
        let SecurityGroup { id, vpc, tags, .. } = group;
        self.in_this_account(group.account.as_ref())?;
        let is_doomed = self.vpc_is_doomed(vpc);
        self.once_unused(
            self.guardduty(Change::DeleteGroup(group), (id, vpc, tags), is_doomed, others_are_going)?,
            group,
        )
    }

    fn guardduty(
        &self,
        change: Change<'a>,
        (id, vpc, tags): (&str, &str, &Tags),
        is_doomed: Judged,
        others_are_going: impl FnOnce() -> Judged,
    ) -> Judged<Candidate<'a>> {
        self.unclaimed(id, tags, None)?;
        if let Some(objection) = is_doomed.clone().err().filter(|objection| !objection.is_not_read()) {
            return Err(objection);
        }
        others_are_going()?;
        self.nothing_lives_in(vpc)?;
        Candidate { on_behalf_of: &self.scope.torn_down, ..Candidate::new(change, Proof::VpcEmpty) }.provided(is_doomed)
    }

    /// With a stack, a doomed subnet is enough if the VPC goes with that same stack. With none, all its subnets are.
    fn vpc_is_doomed(&self, vpc: &str) -> Judged {
        let is_doomed = match &self.scope.tree {
            Some(tree) => self.scope.dooms_network(vpc) && tree.will_delete_vpc(self.inventory, vpc)?,
            None => self
                .scope
                .doomed(DeletionEvidence::Teardown)
                .any(|it| matches!(it, Subject::Vpc(id) | Subject::NextVpc(id) if *id == vpc)),
        };
        stop_if(!is_doomed, KeepReason::VpcNotDoomed)
    }

    /// With no stack: each subnet of the endpoint is doomed, in this job or by the same teardown's refusals.
    fn subnets_are_doomed(&self, endpoint: &Endpoint) -> Judged {
        let doomed = self.scope.doomed(DeletionEvidence::Teardown).filter(|_| self.scope.tree.is_none());
        let doomed = doomed
            .filter_map(|it| if let Subject::Subnet(subnet) = it { Some(&subnet.id) } else { None })
            .collect_vec();
        stop_if(doomed.is_empty(), KeepReason::VpcNotDoomed)?;
        let interfaces = self.inventory.candidates.interfaces_in.get(&endpoint.vpc)?.iter();
        let its_own =
            interfaces.filter(|it| recognise::of_interface(it) == InterfaceMaker::Endpoint { id: &endpoint.id });
        all(its_own.map(|it| &it.subnet).unique().filter(|id| !doomed.contains(id)).map(|id| {
            let refusals = Scope::refusals_of(self.inventory, &Target::Subnet { id: id.clone() })?;
            let mut is_refused = false;
            for owner in &self.scope.torn_down {
                let DeletionOwner::Cluster { name, .. } = owner else { continue };
                is_refused |= Scope::is_refused_in_teardown(self.owners.clusters, refusals, name, &endpoint.vpc)?;
            }
            let subnet = self.inventory.subjects.subnets.find(id)?;
            let may_go = subnet.is_some_and(|it| it.tags.stack().is_none() && !it.tags.say_keep());
            stop_if(!(is_refused && may_go), KeepReason::VpcNotDoomed)
        }))
    }
}
