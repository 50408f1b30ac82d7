//! What is really alive. The generator knows because it made each thing: no tag and no rule is consulted here.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use janitor_core::Time;
use janitor_core::model::{Interface, VpcId};
use janitor_sim::{Account, Change};

pub type Condition = Box<dyn Fn(&Account) -> bool>;

/// When each thing may be changed. Whatever is not listed is alive for ever.
#[derive(Clone, Default)]
pub struct Truth(Rc<RefCell<BTreeMap<String, Condition>>>);

impl Truth {
    pub fn allow(&self, id: &str, when: impl Fn(&Account) -> bool + 'static) {
        self.0.borrow_mut().insert(id.into(), Box::new(when));
    }

    /// Adds a condition to those that a thing has already.
    pub fn restrict(&self, id: &str, when: impl Fn(&Account) -> bool + 'static) {
        let earlier = self.0.borrow_mut().remove(id).expect("it has a condition");
        self.allow(id, move |aws| earlier(aws) && when(aws));
    }

    /// A call that AWS would refuse counts too, since AWS does not always refuse.
    pub fn permits(&self, aws: &Account, change: &Change) -> bool {
        self.0.borrow().get(&change.id).is_some_and(|condition| condition(aws))
    }
}

/// One life of a cluster's name.
#[derive(Clone, Debug)]
pub struct Incarnation {
    pub name: String,
    born: Option<Time>,
}

impl Incarnation {
    pub fn current(aws: &Account, name: &str) -> Self {
        Self { name: name.into(), born: aws.has.clusters[name].created_at }
    }

    pub fn is_active(&self, aws: &Account) -> bool {
        !self.is_over(aws) && !aws.has.clusters[&self.name].is_ending()
    }

    pub fn is_over(&self, aws: &Account) -> bool {
        aws.has.clusters.get(&self.name).is_none_or(|cluster| cluster.created_at != self.born)
    }
}

/// Somebody has asked for this stack's deletion.
pub fn is_condemned(aws: &Account, stack: &str) -> bool {
    aws.stack_status(stack).starts_with("DELETE_")
}

/// Marks what `tenants` has added. A tenant may come a moment before a change, so it has a property of its own.
pub const TENANT_TAG: &str = "tenant";

pub fn has_members(aws: &Account, group: &str) -> bool {
    aws.has.interfaces.values().any(|it| !it.tags.has(TENANT_TAG) && it.groups.iter().any(|id| id == group))
}

pub fn is_inhabited(aws: &Account, vpc: &str) -> bool {
    let is_database = |it: &Interface| it.description == "RDSNetworkInterface" && !it.tags.has(TENANT_TAG);
    aws.has.instances.values().any(|it| it.vpc.as_deref() == Some(VpcId::new(vpc)) && !it.tags.has(TENANT_TAG))
        || aws.has.clusters.values().any(|it| it.vpc.as_deref() == Some(VpcId::new(vpc)))
        || aws.has.interfaces.values().any(|it| it.vpc == vpc && is_database(it))
}
