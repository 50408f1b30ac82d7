//! The scope of a resource that a refused call or a request merely names.

use super::{Parent, Scope, Subject, group_subject, subnet_subject, unless_kept};
use crate::inventory::{Inventory, Known};
use crate::model::{FixtureKind, Tags};
use crate::plan::{Phase, Thing};

impl<'a> Scope<'a> {
    pub(super) fn add_named_group(&mut self, inventory: &'a Inventory, id: &'a str) -> Known<()> {
        let group = inventory.subjects.groups.find(id)?;
        self.add_named("Security group", id, group.map(|it| (&it.tags, group_subject(it))));
        Ok(())
    }

    pub(super) fn add_named_subnet(&mut self, inventory: &'a Inventory, id: &'a str) -> Known<()> {
        let subnet = inventory.subjects.subnets.find(id)?;
        self.add_named("Subnet", id, subnet.map(|it| (&it.tags, subnet_subject(it))));
        Ok(())
    }

    pub(super) fn add_named_vpc(&mut self, inventory: &'a Inventory, id: &'a str) -> Known<()> {
        let vpc = inventory.owners.vpcs.find(id)?;
        self.add_named("VPC", id, vpc.map(|it| (&it.tags, Subject::Vpc(id))));
        Ok(())
    }

    pub(super) fn add_named_gateway(&mut self, inventory: &'a Inventory, id: &'a str) -> Known<()> {
        let attached = inventory.subjects.gateways.find(id)?.and_then(|gateway| {
            let subject = Subject::Attachment(gateway.attached_to.as_deref()?);
            Some((
                &gateway.tags,
                unless_kept(&gateway.tags, || Thing::fixture(id, FixtureKind::InternetGateway), subject),
            ))
        });
        self.add_named("Internet gateway", id, attached);
        Ok(())
    }

    fn add_named(&mut self, label: &str, id: &'a str, found: Option<(&'a Tags, Subject<'a>)>) {
        match found {
            // Naming one resource of a stack must not be a way around that stack's veto.
            Some((tags, subject)) => {
                self.parent = tags.stack().map_or(Parent::None, Parent::Stack);
                self.add_root(label, id, id, subject);
            }
            None => self.phase = Phase::Finished,
        }
    }
}
