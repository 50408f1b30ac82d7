//! What AWS says of a drain: the vetoes, and which load balancers the cluster's objects have.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use janitor_core::inventory::Inventory;
use janitor_core::model::{Balancer, Cluster, is_another_incarnation};
use janitor_core::plan::{KeepReason, Kind, Thing, Veto, veto_on};
use janitor_core::recognise::{self, Owner};
use janitor_core::report::{Item, Status};
use janitor_core::settings::Settings;
use janitor_core::text::NextStep;

use super::objects::{NODE_CLAIM, Object, text};
use super::permit::ClusterAddress;
use super::view::View;

#[derive(Clone, Debug, Default)]
pub(super) struct Outside {
    /// The cluster as EKS has it now.
    pub cluster: Option<(ClusterAddress, Cluster)>,
    /// Any one of these refuses the whole drain.
    pub vetoes: Vec<Item>,
    /// By the uid of each object that can have any: the names of its load balancers.
    pub balancers_of: BTreeMap<String, Vec<String>>,
    /// The load balancers whose vetoes were read, and that have none.
    pub clear_balancers: BTreeSet<String>,
    /// The names of all the load balancers in the VPC.
    pub standing: BTreeSet<String>,
}

/// Whose load balancers to read the vetoes of. Each takes a call to ELB, which allows few.
pub(super) struct AtStake<'a> {
    pub objects: &'a dyn Fn(&Object) -> bool,
    pub most_balancers: usize,
}

impl Outside {
    /// A read that fails leaves a hole, so the caller must refuse an inventory that has a failure.
    pub fn of(
        inventory: &Inventory,
        settings: &Settings,
        first_read: &Cluster,
        view: &View,
        at_stake: &AtStake<'_>,
    ) -> Self {
        let name = first_read.name.as_str();
        let is_same =
            |now: &&Cluster| !is_another_incarnation(now.created_at, first_read.created_at) && !now.is_ending();
        let Some(cluster) = inventory.cluster(name).ok().flatten().filter(is_same) else {
            let ending = Item::new(
                Kind::Cluster,
                name,
                "cluster",
                Status::Kept,
                "cluster-ending",
                "it is being deleted, or is gone",
            );
            return Self { vetoes: vec![ending], ..Self::default() };
        };
        let address =
            ClusterAddress { account: inventory.account.clone(), region: inventory.region.clone(), name: name.into() };
        let mut outside = Self { cluster: Some((address, cluster.clone())), ..Self::default() };
        outside.vetoes.extend(veto_on(inventory, settings, name, None).map(|(thing, reason)| veto(&thing, &reason)));
        if outside.vetoes.is_empty() {
            outside.read_balancers(inventory, settings, cluster, view, at_stake);
            outside.read_nodes(inventory, cluster, view);
        }
        outside
    }

    fn read_balancers(
        &mut self,
        inventory: &Inventory,
        settings: &Settings,
        cluster: &Cluster,
        view: &View,
        at_stake: &AtStake<'_>,
    ) {
        let balancers =
            cluster.vpc.iter().flat_map(|vpc| inventory.balancers_in(vpc).into_iter().flatten()).collect_vec();
        self.standing = balancers.iter().map(|balancer| balancer.name().into()).collect();
        let by_key =
            balancers.iter().flat_map(|it| keys_of(it, &cluster.name).map(move |key| (key, *it))).into_group_map();
        let mut asked = BTreeSet::new();
        for object in view.with_balancers() {
            let keys = object.addresses().chain(object.names_in_tags());
            let its_own = keys.filter_map(|key| by_key.get(&key)).flatten().unique_by(|it| &it.id).collect_vec();
            self.balancers_of.insert(object.uid().into(), its_own.iter().map(|it| it.name().into()).collect());
            if !(at_stake.objects)(object) || asked.len() >= at_stake.most_balancers {
                continue;
            }
            for balancer in its_own.into_iter().filter(|balancer| asked.insert(&balancer.id)) {
                match veto_on(inventory, settings, &cluster.name, Some(balancer)) {
                    None => _ = self.clear_balancers.insert(balancer.name().into()),
                    Some((thing, reason)) => self.vetoes.push(veto_on_balancer(object, balancer, &thing, &reason)),
                }
            }
        }
    }

    /// The keep tag on any node of the cluster is a veto.
    fn read_nodes(&mut self, inventory: &Inventory, cluster: &Cluster, view: &View) {
        let claimed =
            view.of(NODE_CLAIM).filter_map(|claim| text(&claim.json, "/status/providerID").rsplit('/').next());
        let claimed: BTreeSet<_> = claimed.collect();
        for instance in inventory.owners.instances_in.get(&cluster.vpc).into_iter().flatten() {
            let is_node = claimed.contains(&*instance.id) || Owner::of(&instance.tags).mentions(&cluster.name);
            if is_node && instance.is_alive() && instance.tags.say_keep() {
                self.vetoes.push(veto(&Thing::instance(instance), &Veto::KeepTag.into()));
            }
        }
    }
}

/// What an object may know a load balancer by: its address, and if it is this cluster's, the name in its tags.
fn keys_of(balancer: &Balancer, cluster: &str) -> impl Iterator<Item = String> {
    let workload = recognise::workload(&balancer.tags).filter(|_| Owner::of(&balancer.tags).mentions(cluster));
    [balancer.address.to_lowercase()].into_iter().chain(workload.map(str::to_owned))
}

fn veto(thing: &Thing, reason: &KeepReason) -> Item {
    let (wording, next) = (reason.wording(), NextStep::new("Only its owner should change that", None));
    Item { next: Some(next), ..Item::new(thing.kind, &thing.id, &thing.what, Status::Kept, wording.code, wording.text) }
}

/// `thing` has the veto: the load balancer itself, or a stack or a cluster whose veto reaches it.
fn veto_on_balancer(object: &Object, balancer: &Balancer, thing: &Thing, reason: &KeepReason) -> Item {
    let Item { reason, next, .. } = veto(thing, reason);
    let source =
        if thing.kind == Kind::LoadBalancer { String::new() } else { format!("{} {}: ", thing.what, thing.id) };
    let reason = format!("its load balancer {} must stay: {source}{reason}", balancer.name());
    Item { next, ..object.item(Status::Kept, "veto", reason) }
}
