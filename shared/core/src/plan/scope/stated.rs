//! What is doomed because an operator says so: with a flag, by their tool's error, or by what Terraform is destroying.

use super::named::{Found, find};
use super::{Scope, Subject, group_subject};
use crate::cluster::Clusters;
use crate::inventory::{Inventory, Known};
use crate::model::SecurityGroup;
use crate::plan::input::{Phase, PlanInput};
use crate::plan::intent::DeletionEvidence::Certain;
use crate::plan::thing::Thing;
use crate::recognise::{self, GroupMaker, Owner, is_owned_by};
use crate::target::Target;

impl<'a> Scope<'a> {
    /// For one of the job's own targets.
    pub(super) fn is_stated(
        &mut self,
        inventory: &'a Inventory,
        input: PlanInput<'a>,
        id: &str,
        found: &Found<'a>,
    ) -> Known<bool> {
        let stated = &input.settings.stated;
        // Only its own stack can doom a stack's resource.
        if found.tags.stack().is_some() || !input.intent.to_doom_as_stated() {
            return Ok(false);
        }
        Ok(stated.being_deleted || (stated.by_tool.contains(id) && self.no_cluster_needs(inventory, id, found)?))
    }

    /// An old log, or a state that covers more than the command deletes, must not reach a cluster that lives.
    fn no_cluster_needs(&mut self, inventory: &'a Inventory, id: &str, found: &Found<'a>) -> Known<bool> {
        if !id.starts_with("sg-") {
            return self.has_no_cluster(inventory, found.vpc);
        }
        let owner = Owner::of(found.tags);
        let living: Vec<_> = owner.names().into_iter().map(|name| inventory.cluster_in(name, found.vpc)).collect();
        Ok(living.into_iter().collect::<Known<Vec<_>>>()?.iter().all(Option::is_none))
    }

    /// If all that live there are ending, the job waits for them.
    fn has_no_cluster(&mut self, inventory: &'a Inventory, vpc: &str) -> Known<bool> {
        let living = Clusters::of(inventory).living_in(vpc)?;
        if !living.is_empty() && living.iter().all(|it| it.is_ending()) {
            self.phase = Phase::Running;
            living.iter().for_each(|it| self.watch_cluster(it));
        }
        Ok(living.is_empty())
    }

    /// Adds what an operator says will go with the target, a cluster that is dead in the `vacated` VPCs.
    pub fn add_what_goes_with_cluster(&mut self, inventory: &'a Inventory, input: PlanInput<'a>, vacated: &[String]) {
        let places = self.subjects().filter_map(|subject| match *subject {
            Subject::Leftovers { cluster, vpc, .. } => Some((cluster, vpc)),
            _ => None,
        });
        let places: Vec<_> = places.collect();
        for &(cluster, vpc) in places.iter().filter(|(_, vpc)| vacated.iter().any(|it| it == vpc)) {
            let was_read_in_it = matches!(input.target, Target::DeletedCluster(_))
                || input
                    .memory
                    .clusters
                    .iter()
                    .any(|it| it.name == cluster && it.vpc == vpc && it.created_at.is_some());
            let outcome = self.add_stated(inventory, input, cluster, vpc, was_read_in_it || places.len() == 1);
            if let Err(unknown) = outcome {
                self.add_root("VPC", vpc, vpc, Subject::Settled(Box::new(Thing::vpc(vpc)), unknown.into()));
            }
        }
    }

    fn add_stated(
        &mut self,
        inventory: &'a Inventory,
        input: PlanInput<'a>,
        cluster: &str,
        vpc: &'a str,
        is_its_vpc: bool,
    ) -> Known<()> {
        let stated = &input.settings.stated;
        if stated.with_groups {
            for group in peoples_groups(inventory, vpc)?.filter(|it| is_owned_by(&it.tags, cluster)) {
                self.add_network_root(&group.id, group_subject(group), Certain);
            }
        }
        let by_tool: Vec<_> = stated.by_tool.iter().map(|id| (id, find(inventory, id))).collect();
        for (id, found) in by_tool {
            if let Some(found) = found?.filter(|it| it.vpc == vpc && it.tags.stack().is_none())
                && self.no_cluster_needs(inventory, id, &found)?
            {
                self.add_network_root(id, found.subject, Certain);
            }
        }
        if stated.with_vpc
            && is_its_vpc
            && self.has_no_cluster(inventory, vpc)?
            && inventory.owners.vpcs.find(vpc)?.is_some_and(|it| it.tags.stack().is_none())
        {
            self.add_network_root(vpc, Subject::Vpc(vpc), Certain);
        }
        self.add_rest_of_vpc(inventory, vpc)
    }

    /// What the destroy would fail on next. Without it an all-clear would be false.
    pub(super) fn add_rest_of_vpc(&mut self, inventory: &'a Inventory, vpc: &'a str) -> Known<()> {
        if self.doomed(Certain).any(|it| matches!(it, Subject::Vpc(_))) {
            self.stated_vpc = Some(vpc);
            let (clusters, instances) =
                (Clusters::of(inventory).living_in(vpc), inventory.owners.instances_in.get(&Some(vpc.into())));
            if clusters?.is_empty() && !instances?.iter().any(|it| it.is_alive()) {
                for group in peoples_groups(inventory, vpc)?.filter(|it| !it.tags.say_keep()) {
                    self.add_network_root(&group.id, Subject::Group(group), Certain);
                }
            }
        } else if self.dooms_network(vpc) {
            let is_doomed =
                |id: &str| self.doomed(Certain).any(|it| matches!(it, Subject::Subnet(subnet) if subnet.id == id));
            if inventory.subjects.subnets_in.get(vpc).is_ok_and(|all| all.iter().all(|it| is_doomed(&it.id))) {
                self.add_network_root(vpc, Subject::NextVpc(vpc), Certain);
            }
        }
        self.put_narrowest_first();
        Ok(())
    }
}

/// Those that a person's tool made, as far as anything shows.
fn peoples_groups<'a>(inventory: &'a Inventory, vpc: &str) -> Known<impl Iterator<Item = &'a SecurityGroup> + use<'a>> {
    let is_own = |it: &SecurityGroup| it.account.as_ref().is_none_or(|account| *account == inventory.account);
    let groups = inventory.candidates.groups_in.get(vpc)?.iter().filter(move |it| is_own(it) && it.name != "default");
    Ok(groups.filter(|it| recognise::of_group(it) == GroupMaker::Unknown && it.tags.stack().is_none()))
}
