//! The NAT gateways and VPC endpoints that go on being billed in a VPC where nothing is left to use them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::dead::last_active_in;
use super::row::{Row, State};
use crate::cluster::{Clusters, Life};
use crate::inventory::{Inventory, Known};
use crate::memory::Memory;
use crate::model::{ClusterNameBuf, Interface, VpcId, VpcIdBuf};
use crate::plan::{Finding, KeepReason, Thing, Verdict};
use crate::recognise::{self, InterfaceMaker, ServiceKind};
use crate::report::{Advisor, Item, Report};
use crate::settings::Settings;
use crate::target::Target;

/// The code of their items.
const IDLE_NETWORK: &str = "idle-network";

/// Adds them to the row of a dead cluster of that VPC. `traces` are the VPCs in which each name is still to be seen.
pub(super) fn add(rows: &mut Vec<Row>, inventory: &Inventory, traces: &BTreeMap<ClusterNameBuf, BTreeSet<VpcIdBuf>>) {
    for vpc in inventory.subjects.billed_interfaces.get(&()).into_iter().flatten().map(|it| &it.vpc).unique() {
        let recorded =
            inventory.records.clusters_in.get(vpc).into_iter().flat_map(|it| &it.clusters).map(|it| &it.name);
        let names = traces.iter().filter(|(_, vpcs)| vpcs.contains(vpc)).map(|(name, _)| name).chain(recorded);
        let lives = names.map(|name| (name, Clusters::of(inventory).life(name, Some(vpc)))).collect_vec();
        let dead = lives.iter().find(|(_, life)| matches!(life, Ok(Life::Dead(_))));
        let Some((name, _)) = dead.or(lives.iter().find(|(_, life)| *life == Ok(Life::Unproven))) else { continue };
        let target = Target::Cluster { name: (*name).clone(), vpcs: [vpc.clone()].into(), named: false };
        let items = idle_in(inventory, &target, vpc).unwrap_or_default();
        let is_its = |row: &&mut Row| row.report.target.cluster() == Some(name);
        match rows.iter_mut().find(is_its) {
            _ if items.is_empty() => {}
            Some(row) => row.report.add_items(items),
            None if dead.is_none() => {}
            None => {
                let report = Report::of_items(&target, inventory, "its empty VPC is still billed", items);
                let row = Row::new(
                    Some((*name).clone()),
                    State::Gone,
                    Target::Vpc { id: vpc.clone() }.command("explain", &inventory.region),
                    report,
                );
                rows.push(Row { last_active_at: last_active_in(inventory, name, vpc), ..row });
            }
        }
    }
}

/// Nothing if any instance, cluster, database or function has an interface there.
fn idle_in(inventory: &Inventory, target: &Target, vpc: &VpcId) -> Known<Vec<Item>> {
    let (interfaces, own) = (inventory.candidates.interfaces_in.get(vpc), inventory.owners.vpcs.find(vpc));
    // A network that has a stack of its own may be waiting for the next cluster.
    if own?.is_none_or(|it| it.tags.say_keep() || it.tags.stack().is_some()) {
        return Ok(Vec::new());
    }
    let interfaces = interfaces?;
    let is_nat = |it: &Interface| recognise::service_kind(it) == ServiceKind::NatGateway;
    let is_plumbing = |it: &Interface| {
        matches!(recognise::of_interface(it), InterfaceMaker::Endpoint { .. } | InterfaceMaker::Balancer { .. })
    };
    if !interfaces.iter().all(|it| it.is_detached() || is_nat(it) || is_plumbing(it)) {
        return Ok(Vec::new());
    }
    let gateways =
        interfaces.iter().filter(|it| is_nat(it)).filter_map(|interface| match recognise::of_interface(interface) {
            InterfaceMaker::Service(service) => Some(Thing {
                what: "NAT gateway".into(),
                id: service.id?.into(),
                ..Thing::service_interface(interface, &service)
            }),
            _ => None,
        });
    let endpoints =
        inventory.candidates.endpoints_in.get(vpc)?.iter().filter(|it| !it.tags.say_keep()).map(|endpoint| {
            let its_own = interfaces
                .iter()
                .filter(|it| recognise::of_interface(it) == InterfaceMaker::Endpoint { id: &endpoint.id });
            its_own.fold(Thing::endpoint(endpoint), Thing::through)
        });
    let advisor = Advisor { target, settings: &Settings::default(), inventory };
    let items = gateways.chain(endpoints.filter(|it| !it.interfaces.is_empty())).map(|thing| {
        let finding =
            Finding { thing, verdict: Verdict::Keep(KeepReason::NeverRemoved), under: None, holds: Vec::new() };
        Item {
            code: IDLE_NETWORK.into(),
            reason: format!("nothing lives in {vpc}, and it is still billed"),
            ..Item::advised(&finding, advisor, &Memory::default())
        }
    });
    Ok(items.collect())
}
