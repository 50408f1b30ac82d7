//! Vetoes, early and late, and what each of them truly shields. The design's table is spelt out here a second time.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use chrono::TimeDelta;
use fastrand::Rng;
use janitor_core::Time;
use janitor_core::model::{DELETE_FAILED, name_of};
use janitor_core::report::Report;
use janitor_sim::{Account, minutes, seconds};

use crate::site::{Fate, Site};
use crate::truth::Condition;

/// A plan lives for 30 seconds, and the read behind it may have been 20 seconds stale.
const TAKES_HOLD: TimeDelta = seconds(60);
/// What shows in a listing is not read again when a look is slow.
pub const TAKES_HOLD_IN_LISTING: TimeDelta = minutes(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Veto {
    TagOnVpc,
    TagOnCluster,
    ClusterOutsidePattern,
    OnClustersStack(StackVeto),
    OnNodesStack(StackVeto),
    /// The cluster is deleted in the console, while its protected stack stands.
    StackStands,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackVeto {
    Tag,
    Protection,
    OutsidePattern,
    Forbidden,
}

/// What a thing can be part of. A veto reaches some of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It is in the site's VPC.
    Network,
    /// It is the cluster's, or holds one of its groups.
    Cluster,
    ClustersStack,
    /// It is in the nodes' stack, or holds their group.
    NodesStack,
}

/// When something happened, if it has.
#[derive(Clone, Debug, Default)]
pub struct Since(Rc<Cell<Option<Time>>>);

impl Since {
    pub fn set(&self, time: Time) {
        self.0.set(self.0.get().or(Some(time)));
    }

    pub fn is_over(&self, span: TimeDelta, aws: &Account) -> bool {
        self.0.get().is_some_and(|time| time + span <= aws.now())
    }
}

/// What the janitor can be held to know of a tag that has gone with its cluster.
pub struct Attention {
    /// It was there all along and nothing failed, so it has seen every tag.
    pub is_full: bool,
    pub notices: Rc<RefCell<Vec<Report>>>,
}

impl Attention {
    fn has_seen_tag(&self, cluster: &str, aws: &Account) -> bool {
        let notices = self.notices.borrow();
        let mut told = notices.iter().filter(|it| it.finished_at + TAKES_HOLD <= aws.now()).flat_map(|it| &it.items);
        self.is_full || told.any(|it| it.id == cluster && it.code == "keep-tag")
    }
}

/// One site's.
#[derive(Clone, Default)]
pub struct Shields {
    raised: Rc<RefCell<Vec<(Part, Condition)>>>,
    pub attention: Rc<OnceCell<Attention>>,
}

impl std::fmt::Debug for Shields {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.raised.borrow().iter().map(|(part, _)| part)).finish()
    }
}

impl Shields {
    pub fn cover(&self, aws: &Account, parts: &[Part]) -> bool {
        self.raised.borrow().iter().any(|(part, holds)| parts.contains(part) && holds(aws))
    }

    pub fn raise(&self, part: Part, holds: impl Fn(&Account) -> bool + 'static) {
        self.raised.borrow_mut().push((part, Box::new(holds)));
    }
}

impl Veto {
    /// One that fits the site.
    pub fn choose(rng: &mut Rng, site: &Site) -> Self {
        use StackVeto::*;
        let of_stack = [Tag, Protection, OutsidePattern, Forbidden][rng.usize(..4)];
        let mut fitting = vec![Self::TagOnCluster, Self::ClusterOutsidePattern];
        fitting.extend(site.owns_vpc.then_some(Self::TagOnVpc));
        if site.cluster_stack().is_some() {
            fitting.extend([Self::OnClustersStack(of_stack); 3]);
            fitting.extend([Self::OnNodesStack(of_stack), Self::StackStands]);
        }
        fitting[rng.usize(..fitting.len())]
    }

    /// Puts it on the account, now or later. A name outside a pattern is left to the settings.
    pub fn impose(self, aws: &mut Account, rng: &mut Rng, site: &Site) {
        let (shields, name) = (&site.shields, site.cluster.name.clone());
        match self {
            Self::TagOnVpc => {
                let since = tag_early_or_late(aws, rng, &site.network.vpc);
                shields.raise(Part::Network, move |aws| since.is_over(TAKES_HOLD, aws));
            }
            Self::TagOnCluster => {
                let (since, cluster, attention) =
                    (tag_cluster(aws, rng, site), site.cluster.clone(), shields.attention.clone());
                let is_known =
                    move |aws: &Account| !cluster.is_over(aws) || attention.get().unwrap().has_seen_tag(&name, aws);
                shields.raise(Part::Cluster, move |aws| since.is_over(TAKES_HOLD, aws) && is_known(aws));
            }
            Self::ClusterOutsidePattern => shields.raise(Part::Cluster, |_| true),
            Self::StackStands => {
                aws.protect(site.cluster_stack().unwrap());
                let ending = site.cluster_began.clone();
                shields.raise(Part::Cluster, move |aws| ending.is_over(TAKES_HOLD, aws));
            }
            Self::OnNodesStack(veto) => {
                let holds = veto.impose(aws, rng, site.stacks()[0], &site.nodes_began);
                shields.raise(Part::NodesStack, move |aws| holds(aws));
            }
            Self::OnClustersStack(veto) => {
                let holds = veto.impose(aws, rng, site.cluster_stack().unwrap(), &site.cluster_began);
                let parts = [Part::ClustersStack, Part::Cluster].into_iter();
                for part in parts.chain(site.owns_vpc.then_some(Part::Network)) {
                    // While it stands, only its keep tag reaches the cluster's things, and nothing reaches its tenants.
                    let needs_deletion = part == Part::Network || (part == Part::Cluster && veto != StackVeto::Tag);
                    let (holds, began, vpc) = (holds.clone(), site.cluster_began.clone(), site.network.vpc.clone());
                    shields.raise(part, move |aws| {
                        holds(aws)
                            && (!needs_deletion || began.is_over(TAKES_HOLD, aws))
                            && (part != Part::Network || aws.exists(&vpc))
                    });
                }
            }
        }
    }

    /// The name of the stack that `StackNamePattern` must leave out.
    pub fn stack_outside_pattern(self, site: &Site) -> Option<&str> {
        match self {
            Self::OnNodesStack(StackVeto::OutsidePattern) => Some(name_of(site.stacks()[0])),
            Self::OnClustersStack(StackVeto::OutsidePattern) => site.cluster_stack().map(|id| name_of(id)),
            _ => None,
        }
    }
}

impl StackVeto {
    /// Returns whether it holds.
    fn impose(self, aws: &mut Account, rng: &mut Rng, stack: &str, began: &Since) -> Rc<dyn Fn(&Account) -> bool> {
        let (since, takes) = match self {
            Self::OutsidePattern => return Rc::new(|_| true),
            Self::Tag => (tag_early_or_late(aws, rng, stack), TAKES_HOLD),
            Self::Protection => {
                let (since, id, watched) = (Since::default(), stack.to_owned(), stack.to_owned());
                let protected = since.clone();
                once(
                    aws,
                    move |aws| aws.stack_status(&watched) == DELETE_FAILED,
                    move |aws| {
                        aws.protect(&id);
                        protected.set(aws.now());
                    },
                );
                (since, TAKES_HOLD)
            }
            Self::Forbidden => {
                let reason = "User: deployer is not authorized to perform: ec2:DeleteLaunchTemplate";
                aws.extend_stack(stack).with("Template", "AWS::EC2::LaunchTemplate", "lt-0a1b2c3d").failing(1, reason);
                (began.clone(), TAKES_HOLD_IN_LISTING)
            }
        };
        Rc::new(move |aws| since.is_over(takes, aws))
    }
}

/// A thing that is gone by then stays untagged.
pub fn tag_early_or_late(aws: &mut Account, rng: &mut Rng, id: &str) -> Since {
    let since = Since::default();
    if rng.bool() {
        aws.keep(id);
        since.set(Time::default());
    } else {
        let (id, since) = (id.to_owned(), since.clone());
        aws.after(seconds(rng.i64(0..1800)), move |aws| {
            if aws.exists(&id) {
                aws.keep(&id);
                aws.note("operator", format!("puts the keep tag on {id}"));
                since.set(aws.now());
            }
        });
    }
    since
}

/// From the start, or while it is `DELETING`, with over a minute to go.
fn tag_cluster(aws: &mut Account, rng: &mut Rng, site: &Site) -> Since {
    let (since, name, watched) = (Since::default(), site.cluster.name.clone(), site.cluster.name.clone());
    if site.fate != Fate::Ends || rng.bool() {
        aws.keep(&name);
        since.set(Time::default());
        return since;
    }
    let (delay, tagged) = (seconds(rng.i64(0..400)), since.clone());
    once(
        aws,
        move |aws| aws.has.clusters.get(&watched).is_some_and(|it| it.is_ending()),
        move |aws| {
            aws.after(delay, move |aws| {
                aws.keep(&name);
                aws.note("operator", format!("puts the keep tag on cluster {name}"));
                tagged.set(aws.now());
            });
        },
    );
    since
}

/// Somebody looks every minute for an hour, and acts the first time that `condition` holds.
fn once(aws: &mut Account, condition: impl Fn(&Account) -> bool + 'static, act: impl FnOnce(&mut Account) + 'static) {
    fn look(aws: &mut Account, left: u8, condition: Condition, act: Box<dyn FnOnce(&mut Account)>) {
        if condition(aws) {
            act(aws);
        } else if left > 0 {
            aws.after(minutes(1), move |aws| look(aws, left - 1, condition, act));
        }
    }
    look(aws, 60, Box::new(condition), Box::new(act));
}
