//! VPC endpoints: GuardDuty's with its group (row 6), and everybody else's.

use super::interfaces::released;
use super::{Holder, Judge};
use crate::inventory::Known;
use crate::makers::{self, InterfaceMaker};
use crate::model::{Endpoint, Interface, Tags, resource_type};
use crate::plan::verdict::{Hold, Judged, all, stop_if};
use crate::plan::{Action, Pending, Proof, Refusal, Thing};

impl Judge<'_> {
    pub(super) fn endpoint_behind(&self, interface: &Interface, id: &str) -> Known<Option<Holder>> {
        Ok(
            match self
                .inventory
                .candidates
                .endpoints_in
                .get(&interface.vpc)?
                .iter()
                .find(|it| it.id == id && it.state != "deleted")
            {
                Some(endpoint) => self.endpoint(endpoint),
                None => Some(released(interface, "PrivateLink")),
            },
        )
    }

    /// `None` if the endpoint is deleted, or goes with the job's own stack.
    pub fn endpoint(&self, endpoint: &Endpoint) -> Option<Holder> {
        let Endpoint { id, vpc, tags, .. } = endpoint;
        let judged = match endpoint.state.as_str() {
            "deleted" => return None,
            "deleting" => Err(Pending::BeingReleased("PrivateLink").into()),
            _ if self.is_stacks(id) => return None,
            _ if makers::is_guardduty_endpoint(endpoint) => self
                .guardduty_may_go(id, vpc, tags)
                .and_then(|proof| self.approve(id, Action::DeleteEndpoint { id: id.clone() }, proof)),
            _ => Err(Refusal::NeverRemoved.into()),
        };
        Some(Holder { thing: Thing::endpoint(endpoint), judged })
    }

    /// Row 6. The pair carries no cluster's name, so only the end of the VPC can condemn it.
    pub(super) fn guardduty_may_go(&self, id: &str, vpc: &str, tags: &Tags) -> Judged<Proof> {
        self.unclaimed(id, tags, None)?;
        stop_if(
            !self.is_stacks_named(resource_type::VPC, vpc) || !self.scope.dooms_network(vpc),
            Refusal::VpcNotDoomed,
        )?;
        let endpoints = self.inventory.candidates.endpoints_in.get(vpc)?;
        let is_guarddutys = |interface: &Interface| match makers::of_interface(interface) {
            InterfaceMaker::Endpoint { id } => {
                endpoints.iter().any(|it| it.id == id && makers::is_guardduty_endpoint(it))
            }
            _ => false,
        };
        let others = self.inventory.candidates.interfaces_in.get(vpc)?.iter().filter(|it| !is_guarddutys(it));
        all(others.filter_map(|it| self.holder_behind(it)).map(|holder| match holder.judged {
            Ok(_) | Err(Hold::Wait(Pending::BeingReleased("Elastic Load Balancing" | "EKS" | "PrivateLink"))) => Ok(()),
            // It may yet turn out to be alive.
            Err(Hold::Wait(_)) => Err(Pending::VpcEmptying.into()),
            Err(Hold::Keep(_)) => Err(Refusal::VpcInUse(holder.thing.short_id().into()).into()),
        }))?;
        self.nothing_lives_in(vpc)?;
        Ok(Proof::VpcEmpty)
    }
}
