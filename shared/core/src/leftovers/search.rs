//! Reads the listings, and decides which of their things are leftovers.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::kinds::{Claim, Harm, NO_ISSUER, ROWS, Row, issuer_in};
use super::{Leftover, Leftovers, NotLookedAt};
use crate::cluster::{Clusters, Life};
use crate::inventory::{Inventory, Known, Unknown};
use crate::model::{Cluster, ClusterName, ClusterNameBuf, GIB, Remnant, RemnantKind, Selection, is_cluster_name};
use crate::recognise;
use crate::text::shorten;

/// IAM takes one call for each thing's tags, so only this many of a kind are asked about.
const MAX_TAG_READS: usize = 25;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Volumes,
    /// What is billed or blocks the name. The free kinds are read only if there is any of that.
    WhatMatters,
    Everything,
}

/// Nothing if the name lives again: these things are in no VPC, so the new cluster may have taken them over.
/// `is_proven` if a plan has found it dead in some VPC.
pub(crate) fn of_dead_cluster(inventory: &Inventory, name: &ClusterName, is_proven: bool, reach: Reach) -> Leftovers {
    if inventory.cluster(name) != Ok(None) {
        return Leftovers::default();
    }
    let search = |is_wanted: &dyn Fn(&Row) -> bool| {
        let mut search = Search::new(inventory, Some(name));
        for row in ROWS.iter().filter(|row| is_wanted(row)) {
            search.read(row);
        }
        let things = left_by(inventory, name, &search.named.remove(name).unwrap_or_default(), is_proven);
        Leftovers { things, omitted: 0, not_looked_at: search.gaps }
    };
    match reach {
        Reach::Volumes => search(&|row| row.kind == RemnantKind::Volume),
        Reach::WhatMatters => match search(&|row| row.harm != Harm::UsesQuota) {
            nothing if nothing.things.is_empty() => nothing,
            _ => search(&|_| true),
        },
        Reach::Everything => search(&|_| true),
    }
}

/// Every dead cluster's by its name, and then those that name no cluster, with what could not be read.
pub(crate) fn of_region(
    inventory: &Inventory,
    is_proven: impl Fn(&ClusterName) -> bool,
) -> (BTreeMap<ClusterNameBuf, Vec<Leftover>>, Leftovers) {
    let mut search = Search::new(inventory, None);
    for row in ROWS {
        search.read(row);
    }
    let dead = search
        .named
        .iter()
        .filter(|(name, _)| is_cluster_name(name) && inventory.cluster(ClusterName::new(name)) == Ok(None));
    let named = dead.map(|(name, found)| (name.clone(), left_by(inventory, name, found, is_proven(name))));
    let things = listed(inventory, None, search.nameless.iter().filter(|it| it.is_idle()), true);
    (named.filter(|(_, left)| !left.is_empty()).collect(), Leftovers { things, omitted: 0, not_looked_at: search.gaps })
}

/// What would stay if this cluster were deleted now.
pub(crate) fn of_living_cluster(inventory: &Inventory, cluster: &Cluster) -> Leftovers {
    let mut search = Search { living: Some(cluster), ..Search::new(inventory, Some(&cluster.name)) };
    for row in ROWS {
        search.read(row);
    }
    // Nothing deletes a claim's volume once the cluster is gone. A node's own volume has no claim, and goes with it.
    let stays = |it: &&Found<'_>| {
        !it.is_spoken_for() && (!it.remnant.in_use || recognise::volume_claim(&it.remnant.tags).is_some())
    };
    let found = search.named.remove(&cluster.name).unwrap_or_default();
    let things = listed(inventory, Some(&cluster.name), found.iter().filter(stays), false);
    Leftovers { things, omitted: 0, not_looked_at: search.gaps }
}

/// A self-managed cluster, or a controller that runs under another name, has the same tags as a dead cluster.
fn left_by(inventory: &Inventory, name: &ClusterName, found: &[Found<'_>], is_proven: bool) -> Vec<Leftover> {
    let (idle, clusters) = (found.iter().filter(|it| it.is_idle()), Clusters::of(inventory));
    if idle.clone().next().is_none() {
        return Vec::new();
    }
    // Only EKS has a reason to name a log group so.
    let is_proven = is_proven
        || found.iter().any(|it| it.row.kind == RemnantKind::LogGroup)
        || matches!(clusters.life(name, None), Ok(Life::Dead(_)));
    if !is_proven && (found.iter().any(|it| it.remnant.in_use) || clusters.shows_life(name) == Ok(true)) {
        return Vec::new();
    }
    listed(inventory, Some(name), idle, !is_proven)
}

fn listed<'a>(
    inventory: &Inventory,
    cluster: Option<&ClusterName>,
    found: impl Iterator<Item = &'a Found<'a>>,
    are_probable: bool,
) -> Vec<Leftover> {
    let things = found.map(|Found { row, remnant, evidence, is_probable }| {
        let size_gib = remnant.bytes.map(|bytes| bytes.div_ceil(GIB));
        let claim = recognise::volume_claim(&remnant.tags).map(|it| shorten(it, 253));
        let size = size_gib.map(|size| format!("{size} GiB"));
        let kind = [size.as_deref().unwrap_or_default(), &remnant.class, row.nouns.0, &remnant.name];
        let kind = kind.into_iter().filter(|it| !it.is_empty()).join(" ");
        Leftover {
            kind: row.kind,
            id: remnant.id.clone(),
            cluster: cluster.map(ClusterName::to_owned),
            what: [kind].into_iter().chain(claim.iter().map(|it| format!("claim {it}"))).join(", "),
            evidence: (*evidence).into(),
            probable: are_probable || *is_probable,
            size_gib,
            claim,
            monthly_usd: (row.price)(remnant),
            created_at: remnant.created_at,
            commands: (row.commands)(remnant, &inventory.region).iter().map(ToString::to_string).collect(),
        }
    });
    things.sorted_by_key(|it| (it.kind, Reverse(it.monthly_usd))).collect()
}

struct Found<'a> {
    row: &'static Row,
    remnant: Cow<'a, Remnant>,
    evidence: &'static str,
    is_probable: bool,
}

impl Found<'_> {
    /// Somebody means to keep it, or it is a stack's to delete.
    fn is_spoken_for(&self) -> bool {
        self.remnant.tags.say_keep() || self.remnant.tags.stack().is_some()
    }

    fn is_idle(&self) -> bool {
        !self.remnant.in_use && !self.is_spoken_for()
    }
}

struct Search<'a> {
    inventory: &'a Inventory,
    /// The one cluster that is asked about.
    only: Option<&'a ClusterName>,
    /// That cluster, in a forecast.
    living: Option<&'a Cluster>,
    named: BTreeMap<ClusterNameBuf, Vec<Found<'a>>>,
    nameless: Vec<Found<'a>>,
    gaps: Vec<NotLookedAt>,
}

impl<'a> Search<'a> {
    fn new(inventory: &'a Inventory, only: Option<&'a ClusterName>) -> Self {
        Self { inventory, only, living: None, named: BTreeMap::new(), nameless: Vec::new(), gaps: Vec::new() }
    }

    fn read(&mut self, row: &'static Row) {
        if let Err(Unknown::Failed(error)) = self.sort(row) {
            self.gaps
                .push(NotLookedAt { kind: row.kind, cause: format!("{} failed with {}", error.action, error.code) });
        }
    }

    fn sort(&mut self, row: &'static Row) -> Known<()> {
        let (inventory, mut unsure) = (self.inventory, Vec::new());
        let claims = self.listing(row.kind)?.into_iter().map(|it| ((row.recognise)(&it, &inventory.region), it));
        let mut claims = claims.filter(|(claim, _)| !matches!(claim, Claim::None)).collect_vec();
        if row.kind == RemnantKind::OidcProvider && !claims.is_empty() {
            self.match_issuers(&mut claims)?;
        }
        for (claim, remnant) in claims {
            match claim {
                Claim::AskTags(Some(name)) if !self.may_be_wanted(ClusterName::new(&name))? => {}
                Claim::AskTags(_) => unsure.push(remnant),
                claim => self.add(row, remnant, claim),
            }
        }
        if unsure.len() > MAX_TAG_READS {
            let cause = format!("{} more, as each takes a call of its own", unsure.len() - MAX_TAG_READS);
            self.gaps.push(NotLookedAt { kind: row.kind, cause });
        }
        let ask = |it: &Cow<'_, Remnant>| inventory.subjects.remnants.get(&(row.kind, Selection::One(it.id.clone())));
        for answer in unsure.iter().take(MAX_TAG_READS).map(ask).collect_vec() {
            for remnant in answer? {
                let claim = match (row.recognise)(remnant, &inventory.region) {
                    Claim::AskTags(None) => Claim::Nameless(NO_ISSUER),
                    claim => claim,
                };
                self.add(row, Cow::Borrowed(remnant), claim);
            }
        }
        Ok(())
    }

    fn listing(&self, kind: RemnantKind) -> Known<Vec<Cow<'a, Remnant>>> {
        let subjects = &self.inventory.subjects;
        let selection = self.only.map_or(Selection::All, |name| Selection::OfCluster(name.into()));
        Ok(subjects.remnants.get(&(kind, selection))?.iter().map(Cow::Borrowed).collect())
    }

    /// A provider belongs to the living cluster that has its issuer, whatever its tags say.
    fn match_issuers(&self, claims: &mut Vec<(Claim, Cow<'a, Remnant>)>) -> Known<()> {
        let issuer_of = |cluster: &'a Cluster| issuer_in(cluster.issuer.as_deref()?);
        if let Some(cluster) = self.living {
            claims.retain(|(_, it)| issuer_in(&it.id) == issuer_of(cluster));
            for claim in claims {
                claim.0 = Claim::Of(cluster.name.clone().into(), "it has the cluster's issuer");
            }
            return Ok(());
        }
        let names = self.inventory.owners.cluster_names.get(&())?;
        let clusters = names.iter().map(|name| self.inventory.cluster(name)).collect_vec();
        let issuers = clusters.into_iter().map_ok(|it| it.and_then(issuer_of)).collect::<Known<BTreeSet<_>>>()?;
        claims.retain(|(_, it)| !issuers.contains(&issuer_in(&it.id)));
        Ok(())
    }

    fn may_be_wanted(&self, name: &ClusterName) -> Known<bool> {
        match self.only {
            Some(only) => Ok(only == name),
            None => Ok(self.inventory.owners.cluster_names.get(&())?.iter().all(|living| living != name)),
        }
    }

    fn add(&mut self, row: &'static Row, remnant: Cow<'a, Remnant>, claim: Claim) {
        let is_probable = !matches!(claim, Claim::Of(..));
        let (list, evidence) = match claim {
            Claim::Of(name, evidence) | Claim::ProbablyOf(name, evidence) => {
                (self.named.entry(name.into()).or_default(), evidence)
            }
            Claim::Nameless(evidence) => (&mut self.nameless, evidence),
            Claim::AskTags(_) | Claim::None => return,
        };
        list.push(Found { row, remnant, evidence, is_probable });
    }
}
