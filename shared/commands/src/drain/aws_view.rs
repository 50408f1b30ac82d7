//! What AWS shows about a drain: the vetoes, and which load balancers the cluster's objects have.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use janitor_core::inventory::Inventory;
use janitor_core::model::{Balancer, Cluster, ClusterName, is_recreated};
use janitor_core::plan::{KeepReason, Kind, Thing, Veto, veto_on};
use janitor_core::recognise::{self, OwningCluster};
use janitor_core::report::{Item, Status};
use janitor_core::settings::Settings;
use janitor_core::text::NextStep;

use super::objects::{NODE_CLAIM, Object, text};
use super::permit::ClusterAddress;
use super::view::ClusterView;

#[derive(Clone, Debug, Default)]
pub(super) struct AwsView {
    /// The cluster as EKS has it now.
    pub cluster: Option<(ClusterAddress, Cluster)>,
    /// Any one of these forbids the whole drain.
    pub vetoes: Vec<Item>,
    /// The names of each object's load balancers, by the object's uid.
    pub balancers_of: BTreeMap<String, Vec<String>>,
    /// The load balancers whose vetoes were read, and that have none.
    pub clear_balancers: BTreeSet<String>,
    /// The names of all the load balancers in the VPC.
    pub balancers_in_vpc: BTreeSet<String>,
}

/// Chooses the load balancers whose vetoes are read. Each takes a call to ELB, whose rate limit is low.
pub(super) struct VetoesToRead<'a> {
    pub objects: &'a dyn Fn(&Object) -> bool,
    pub most_balancers: usize,
}

impl AwsView {
    /// A read that fails leaves a gap in the result, so the caller must reject an inventory that has a failure.
    pub fn of(
        inventory: &Inventory,
        settings: &Settings,
        first_read: &Cluster,
        view: &ClusterView,
        to_read: &VetoesToRead<'_>,
    ) -> Self {
        let name = &*first_read.name;
        let is_same = |now: &&Cluster| !is_recreated(now.created_at, first_read.created_at) && !now.is_ending();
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
        let mut aws = Self { cluster: Some((address, cluster.clone())), ..Self::default() };
        aws.vetoes.extend(veto_on(inventory, settings, name, None).map(|(thing, reason)| veto(&thing, &reason)));
        if aws.vetoes.is_empty() {
            aws.read_balancers(inventory, settings, cluster, view, to_read);
            aws.read_nodes(inventory, cluster, view);
        }
        aws
    }

    fn read_balancers(
        &mut self,
        inventory: &Inventory,
        settings: &Settings,
        cluster: &Cluster,
        view: &ClusterView,
        to_read: &VetoesToRead<'_>,
    ) {
        let balancers =
            cluster.vpc.iter().flat_map(|vpc| inventory.balancers_in(vpc).into_iter().flatten()).collect_vec();
        self.balancers_in_vpc = balancers.iter().map(|balancer| balancer.name().into()).collect();
        let by_key =
            balancers.iter().flat_map(|it| keys_of(it, &cluster.name).map(move |key| (key, *it))).into_group_map();
        let mut asked = BTreeSet::new();
        for object in view.with_balancers() {
            let keys = object.addresses().chain(object.names_in_tags());
            let its_own = keys.filter_map(|key| by_key.get(&key)).flatten().unique_by(|it| &it.id).collect_vec();
            self.balancers_of.insert(object.uid().into(), its_own.iter().map(|it| it.name().into()).collect());
            if !(to_read.objects)(object) || asked.len() >= to_read.most_balancers {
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
    fn read_nodes(&mut self, inventory: &Inventory, cluster: &Cluster, view: &ClusterView) {
        let claimed =
            view.of(NODE_CLAIM).filter_map(|claim| text(&claim.json, "/status/providerID").rsplit('/').next());
        let claimed: BTreeSet<_> = claimed.collect();
        for instance in inventory.owners.instances_in.get(&cluster.vpc).into_iter().flatten() {
            let is_node = claimed.contains(&*instance.id) || OwningCluster::of(&instance.tags).mentions(&cluster.name);
            if is_node && instance.is_alive() && instance.tags.say_keep() {
                self.vetoes.push(veto(&Thing::instance(instance), &Veto::KeepTag.into()));
            }
        }
    }
}

/// The keys by which an object can be matched to a load balancer: the address and, if the load balancer is this
/// cluster's, the name in its tags.
fn keys_of(balancer: &Balancer, cluster: &ClusterName) -> impl Iterator<Item = String> {
    let workload = recognise::workload(&balancer.tags).filter(|_| OwningCluster::of(&balancer.tags).mentions(cluster));
    [balancer.address.to_lowercase()].into_iter().chain(workload.map(str::to_owned))
}

fn veto(thing: &Thing, reason: &KeepReason) -> Item {
    let (wording, next) = (reason.wording(), NextStep::new("Only its owner should change that", None));
    Item { next: Some(next), ..Item::new(thing.kind, &thing.id, &thing.what, Status::Kept, wording.code, wording.text) }
}

/// `thing` carries the veto. It is the load balancer itself, or a stack or a cluster whose veto covers the load
/// balancer.
fn veto_on_balancer(object: &Object, balancer: &Balancer, thing: &Thing, reason: &KeepReason) -> Item {
    let Item { reason, next, .. } = veto(thing, reason);
    let source =
        if thing.kind == Kind::LoadBalancer { String::new() } else { format!("{} {}: ", thing.what, thing.id) };
    let reason = format!("its load balancer {} must stay: {source}{reason}", balancer.name());
    Item { next, ..object.item(Status::Kept, "veto", reason) }
}
