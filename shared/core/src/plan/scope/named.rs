//! The scope of EC2 resources with no stack: those that somebody names, and those that go with them or with a cluster.

use super::{Scope, StartKind};
use crate::model::{ClusterName, VpcId};
use crate::plan::candidate::Deleter;
use crate::plan::deletion::{Deletion, NetworkPart, PartKind};
use crate::plan::input::Phase;
use crate::plan::objection::Judged;
use crate::plan::rules::Teardown;
use crate::plan::thing::Thing;
use crate::plan::users::Resource;
use crate::target::Target;

impl<'a> Scope<'a> {
    pub(super) fn add_named(&mut self) {
        let Deletion::Named(parts) = self.deletion() else { return };
        for part in parts {
            self.add_part(*part);
            self.await_teardowns(*part);
            if !matches!(part.kind, PartKind::Group(_)) && self.gate.rules.is_in_output(part.id) {
                self.await_ending_clusters(part.vpc);
            }
        }
        if let Target::Resources { vpc, .. } = self.input.target {
            self.add_dead_clusters(vpc);
        }
        match parts.last() {
            Some(part) => self.add_or_name_failure(part.vpc, |scope| scope.add_rest_of_vpc(part.vpc)),
            None if self.starts.is_empty() => self.phase = Phase::Finished,
            None => {}
        }
    }

    /// Adds what dead clusters have left in the VPC. A destroy that got past the named resources would fail on those
    /// next.
    fn add_dead_clusters(&mut self, vpc: &'a VpcId) {
        let rules = &self.gate.rules;
        if !self.input.settings.stated.by_tool.is_empty() {
            for name in rules.ownership.clusters.names_in(vpc).iter().flatten() {
                rules.record_if_dead(name, vpc);
            }
        }
        for cluster in &self.input.memory.dead_clusters {
            let kind = StartKind::Leftovers { cluster, vpc, ending: false };
            self.add_start(&format!("Cluster {cluster} in"), vpc, cluster, kind);
        }
    }

    /// Refused calls doom a resource only once its cluster has gone and AWS has refused again, so the job watches for
    /// both.
    fn await_teardowns(&mut self, part: NetworkPart<'a>) {
        let rules = &self.gate.rules;
        for teardown in rules.teardowns_refused(part).into_iter().flatten() {
            match teardown {
                Teardown::Ending(cluster) => self.watch_cluster(cluster),
                Teardown::AwaitsRefusals { cluster, gone_at } => {
                    // Refusals count from the time at which the death is recorded.
                    rules.record_if_dead(cluster, part.vpc);
                    self.watch.wake_on_refusal_after = Some(gone_at.unwrap_or(self.inventory.read_at));
                }
                Teardown::Dooms { .. } => {}
            }
        }
    }

    /// The operator's word dooms a network only once no cluster lives in it. So the job waits if all the clusters there
    /// are being deleted.
    fn await_ending_clusters(&mut self, vpc: &VpcId) {
        let living = self.gate.rules.ownership.clusters.living_in(vpc).unwrap_or_default();
        if !living.is_empty() && living.iter().all(|it| it.is_ending()) {
            self.phase = Phase::Running;
            for cluster in living {
                self.watch_cluster(cluster);
            }
        }
    }

    /// Adds the groups and the VPC that the operator says are deleted with the job's cluster, once the cluster is dead
    /// in this VPC.
    pub(super) fn add_what_goes_with_cluster(&mut self, cluster: &ClusterName, vpc: &'a VpcId) {
        let (stated, rules) = (&self.input.settings.stated, &self.gate.rules);
        let says_more = (stated.with_vpc || stated.with_groups) && self.input.intent.counts_flags();
        if !says_more || rules.cluster_is_dead(cluster, vpc).is_err() {
            return;
        }
        self.add_or_name_failure(vpc, |scope| {
            let groups = stated.with_groups.then(|| scope.inventory.candidates.groups_in.get(vpc)).transpose();
            let whole_vpc = stated.with_vpc.then(|| NetworkPart::find(scope.inventory, vpc)).transpose();
            for group in groups?.into_iter().flatten() {
                // The groups that are doomed only because the VPC is are added further down.
                if rules.doom_of_group(group)?.is_some_and(|doom| matches!(doom.affects, Resource::Group(_))) {
                    scope.add_part(NetworkPart::group(group));
                }
            }
            if let Some(whole_vpc) = whole_vpc?.flatten() {
                scope.await_ending_clusters(vpc);
                if rules.doom_of(whole_vpc)?.is_some() {
                    scope.add_part(whole_vpc);
                }
            }
            scope.add_rest_of_vpc(vpc)
        });
    }

    fn add_or_name_failure(&mut self, vpc: &VpcId, add: impl FnOnce(&mut Self) -> Judged) {
        if let Err(objection) = add(self) {
            self.add_start("VPC", vpc, vpc, StartKind::Decided(Box::new(Thing::vpc(vpc)), objection));
        }
        self.put_narrowest_first();
    }

    /// Adds the parts of the VPC that the destroy would fail on next. Without them, the job could wrongly report that
    /// the way is clear.
    fn add_rest_of_vpc(&mut self, vpc: &'a VpcId) -> Judged {
        let rules = &self.gate.rules;
        if rules.operator_deletes_vpc(vpc)? {
            let groups = self.inventory.candidates.groups_in.get(vpc)?;
            // If a bystander keeps the VPC anyway, listing everybody's security groups would not help the reader.
            if !self.gate.has_no_bystander(rules, Resource::Vpc(vpc)).is_err_and(|it| it.keeps()) {
                for group in groups.iter().filter(|group| rules.is_made_by_person(group) && !group.tags.say_keep()) {
                    self.add_part(NetworkPart::group(group));
                }
            }
        } else if rules.deleter_of_whole_vpc(vpc) == Ok(Some(Deleter::Operator)) {
            self.add_start("VPC", vpc, vpc, StartKind::NextVpc(vpc));
        }
        Ok(())
    }
}
