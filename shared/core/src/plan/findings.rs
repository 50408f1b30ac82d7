//! Collects each holder once, applies what wins over every row, and notes what to watch.

use std::collections::{BTreeSet, HashMap};

use super::rules::{Holder, Judge};
use super::scope::{Root, Subject};
use super::verdict::{Hold, Judged};
use super::{Evidence, Finding, Kind, Pending, Phase, Plan, Proof, Refusal, Retry, Thing, Verdict};
use crate::job::Memory;
use crate::probe::{Probe, Watch};
use crate::target::{JobKey, Target};

pub(super) struct Findings<'a> {
    pub judge: &'a Judge<'a>,
    pub memory: Memory,
    list: Vec<Finding>,
    positions: HashMap<(Kind, String), usize>,
    watch: Watch,
    nudge: BTreeSet<JobKey>,
    veto_applied: bool,
}

impl<'a> Findings<'a> {
    pub fn new(judge: &'a Judge<'a>) -> Self {
        Self {
            judge,
            memory: judge.brief.memory.clone(),
            list: Vec::new(),
            positions: HashMap::new(),
            watch: judge.scope.watch.clone(),
            nudge: BTreeSet::new(),
            veto_applied: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn has_keeps(&self) -> bool {
        self.list.iter().any(|finding| matches!(finding.verdict, Verdict::Keep(_)))
    }

    /// Nothing more will happen by itself, or by the janitor's hand.
    pub fn is_settled(&self) -> bool {
        self.list
            .iter()
            .all(|finding| matches!(&finding.verdict, Verdict::Keep(refusal) if *refusal != Refusal::NotRead))
    }

    /// Records that `holder` holds `held`, in the chain of `root`. Returns whether the holder is new.
    pub fn add(&mut self, root: &Root<'_>, held: &str, holder: Holder) -> bool {
        let unseen = matches!(holder.judged, Err(Hold::Keep(Refusal::NotRead | Refusal::Unreadable { .. })));
        // A veto on the resource itself is not what stopped its deletion.
        let is_veto = matches!(root.subject, Subject::Held(_, Hold::Keep(_)));
        if !unseen && !is_veto && !root.resource.is_empty() && self.judge.scope.tree.is_some() {
            self.memory.blocked.insert(root.resource.into());
        }
        self.insert(Some(&root.stuck.id), Some(held), holder)
    }

    /// Records something that holds nothing, but prevents the retry.
    pub fn add_obstacle(&mut self, thing: Thing, why: impl Into<Hold>) {
        self.insert(None, None, Holder::held(thing, why));
    }

    fn insert(&mut self, under: Option<&str>, held: Option<&str>, holder: Holder) -> bool {
        let Holder { thing, judged } = holder;
        let verdict = self.settle(&thing, judged);
        let key = (thing.kind, thing.id.clone());
        let held = held.filter(|held| *held != thing.id).map(str::to_owned);
        if let Some(&position) = self.positions.get(&key) {
            let known = &mut self.list[position];
            known.thing.interfaces.extend(thing.interfaces);
            known.holds.extend(held.filter(|held| !known.holds.contains(held)));
            return false;
        }
        self.positions.insert(key, self.list.len());
        self.list.push(Finding { thing, verdict, under: under.map(str::to_owned), holds: held.into_iter().collect() });
        true
    }

    /// The final verdict on a thing whose row has spoken.
    fn settle(&mut self, thing: &Thing, judged: Judged) -> Verdict {
        let mut verdict = Verdict::from(judged);
        if verdict.leads_to_removal()
            && let Err(hold) = self.nothing_forbids(thing)
        {
            verdict = Err(hold).into();
        }
        match self.other_job(thing) {
            Ok(None) => {}
            Ok(Some((cluster, vpc, key))) => {
                if matches!(verdict, Verdict::Remove(_)) {
                    self.nudge.insert(key.clone());
                }
                // That job sees a leak only when it looks, so this one keeps an eye on interfaces for it.
                if matches!(thing.kind, Kind::Interface | Kind::Instance)
                    && !matches!(verdict, Verdict::Wait(Pending::BeingReleased(_)))
                {
                    self.watch.moving.add(Probe::Interfaces(thing.interfaces.clone()));
                }
                self.watch.moving.add(Probe::DeletionJob { vpc, key });
                return Verdict::Wait(Pending::OtherJob(cluster));
            }
            Err(hold) => return Err(hold).into(),
        }
        self.note(thing, &verdict);
        verdict
    }

    fn nothing_forbids(&mut self, thing: &Thing) -> Judged<()> {
        let vpc = thing.vpc.as_deref().map_or(Ok(()), |vpc| self.judge.vpc_allows(vpc));
        if let Some((by, _)) = self.judge.veto()? {
            self.veto_applied = true;
            return Err(Refusal::Vetoed(by.id).into());
        }
        vpc
    }

    /// The open job, other than this one, of the deleted cluster that a thing belongs to.
    fn other_job(&self, thing: &Thing) -> Judged<Option<(String, String, JobKey)>> {
        let (Some(cluster), Some(vpc)) = (&thing.cluster, &thing.vpc) else { return Ok(None) };
        // Two deleted clusters' jobs must not wait for each other.
        if matches!(self.judge.brief.target, Target::DeletedCluster(_)) {
            return Ok(None);
        }
        let jobs = self.judge.inventory.owners.deletions.get(vpc)?;
        let job = jobs.iter().find(|job| job.open && job.deletion.name == *cluster);
        Ok(job.map(|job| (cluster.clone(), vpc.clone(), job.key.clone())))
    }

    fn note(&mut self, thing: &Thing, verdict: &Verdict) {
        let interfaces = Probe::Interfaces(thing.interfaces.clone());
        let pending = match verdict {
            Verdict::Wait(pending) => pending,
            Verdict::Keep(_) => return self.watch.still.add(interfaces),
            Verdict::Remove(removal) => {
                if let (Proof::ClusterDead { name, evidence: Evidence::EksGroup }, Some(vpc)) =
                    (removal.proof(), &thing.vpc)
                {
                    self.memory.eks_groups.insert((vpc.clone(), name.clone()));
                }
                return;
            }
        };
        let shows_in_interfaces = thing.kind == Kind::Instance && !thing.interfaces.is_empty();
        let probe = match pending {
            Pending::ClusterBusy { name, status } => Probe::Cluster { name: name.clone(), status: status.clone() },
            _ if shows_in_interfaces => interfaces,
            Pending::NodegroupBusy { id, status } => Probe::Nodegroup { id: id.clone(), status: status.clone() },
            Pending::NodeEnding(id) => Probe::Instances([(id.clone(), "shutting-down".into())].into()),
            Pending::NodeAlive(id) => {
                let node = self.judge.inventory.owners.instances.find(id).ok().flatten();
                self.watch
                    .still
                    .add(Probe::Instances(node.map(|it| (it.id.clone(), it.state.clone())).into_iter().collect()));
                interfaces
            }
            Pending::TooYoung { until } => {
                self.watch.look_no_later_than(*until);
                interfaces
            }
            Pending::OwnerMayLive | Pending::Detaching | Pending::BeingReleased(_) => interfaces,
            // Each of these follows another finding, which has its own probe.
            Pending::VpcEmptying
            | Pending::AfterHolders
            | Pending::AfterBalancer
            | Pending::AfterTheRest
            | Pending::OtherJob(_) => return,
        };
        self.watch.moving.add(probe);
    }

    pub fn into_plan(mut self, retry: Option<Retry>) -> Plan {
        let scope = self.judge.scope;
        if self.veto_applied
            && let Ok(Some((thing, refusal))) = self.judge.veto()
        {
            self.add_obstacle(thing, refusal);
        }
        for root in &scope.roots {
            if let Subject::Leftovers { vpc, .. } = root.subject {
                self.memory.vpcs.insert(vpc.into());
                self.memory.cluster_said_keep |= scope.veto.is_some();
            }
        }
        let retriable = scope.tree.is_some() || scope.failed_nodegroup.is_some();
        Plan {
            phase: scope.phase.clone(),
            stuck: scope.roots.iter().map(|root| root.stuck.clone()).collect(),
            retry_follows: retriable && scope.phase == Phase::Stopped && !self.has_keeps(),
            retry: retry.filter(|_| self.list.is_empty()),
            findings: self.list,
            watch: self.watch,
            nudge: self.nudge,
            memory: self.memory,
        }
    }
}
