//! Reads whatever a pure function of the inventory asks for, until it asks for nothing more.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};

use crate::Time;
use crate::error::{CloudError, CloudResult, ErrorKind};
use crate::inventory::{DeletionJob, Inventory, Owners, Table};
use crate::ports::{Cloud, MOST_IDS, Store};
use crate::target::{JobKey, Target};

const READS_AT_ONCE: usize = 6;

pub struct Observer<'a> {
    pub cloud: &'a dyn Cloud,
    pub store: &'a dyn Store,
}

impl Observer<'_> {
    /// Returns `judge`'s answer on an inventory that holds all that it asked for.
    ///
    /// A denied read is recorded for `judge` to see. A transient failure ends the look.
    pub async fn observe<T>(&self, inventory: &mut Inventory, judge: impl Fn(&Inventory) -> T) -> CloudResult<T> {
        loop {
            let answer = judge(inventory);
            let mut round = Round::default();
            self.read_subjects(inventory, &mut round).await?;
            let before = round.reads;
            self.read_candidates(inventory, &mut round).await?;
            if round.reads > before {
                // An owner that appeared since it was last read may have made these candidates.
                inventory.owners = Owners::default();
            } else if round.reads == 0 {
                self.read_owners(inventory, &mut round).await?;
            }
            for failure in round.failures {
                if inventory.failures.iter().all(|known| known.action != failure.action) {
                    inventory.failures.push(failure);
                }
            }
            if round.reads == 0 {
                return Ok(answer);
            }
        }
    }

    async fn read_subjects(&self, inventory: &mut Inventory, round: &mut Round) -> CloudResult<()> {
        let (it, cloud) = (&mut inventory.subjects, self.cloud);
        round.each(&mut it.stack, async |id| cloud.stack(id).await).await?;
        round.each(&mut it.stack_resources, async |id| cloud.stack_resources(id).await).await?;
        round.each(&mut it.stack_owning, async |(kind, id)| cloud.stack_owning(kind, id).await).await?;
        round.each(&mut it.all_stacks, async |()| cloud.all_stacks().await).await?;
        round.each(&mut it.nodegroup, async |id| cloud.nodegroup(id).await).await?;
        round.batched(&mut it.groups, async |ids| cloud.groups(ids).await, |x| one(&x.id)).await?;
        round.batched(&mut it.subnets, async |ids| cloud.subnets(ids).await, |x| one(&x.id)).await?;
        round.batched(&mut it.gateways, async |ids| cloud.gateways(ids).await, |x| one(&x.id)).await?;
        round.each(&mut it.subnets_in, async |vpc| cloud.subnets_in(vpc).await).await?;
        round.each(&mut it.fixtures_in, async |vpc| cloud.fixtures_in(vpc).await).await?;
        round.each(&mut it.volumes_of, async |cluster| cloud.volumes_of(cluster).await).await?;
        round.each(&mut it.enabled_regions, async |()| cloud.enabled_regions().await).await
    }

    async fn read_candidates(&self, inventory: &mut Inventory, round: &mut Round) -> CloudResult<()> {
        let (it, cloud) = (&mut inventory.candidates, self.cloud);
        round.each(&mut it.cluster_groups, async |()| cloud.cluster_groups().await).await?;
        round.each(&mut it.groups_in, async |vpc| cloud.groups_in(vpc).await).await?;
        round.batched(&mut it.rules_in, async |ids| cloud.rules_in(ids).await, |x| one(&x.group)).await?;
        round.each(&mut it.interfaces_in, async |vpc| cloud.interfaces_in(vpc).await).await?;
        round.batched(&mut it.interfaces_using, async |ids| cloud.interfaces_using(ids).await, |x| &x.groups).await?;
        round.each(&mut it.detached_interfaces, async |()| cloud.detached_interfaces().await).await?;
        round.each(&mut it.endpoints_in, async |vpc| cloud.endpoints_in(vpc).await).await?;
        round.each(&mut it.classic_balancers_in, async |vpc| cloud.classic_balancers_in(vpc.as_deref()).await).await?;
        round.each(&mut it.v2_balancers_in, async |vpc| cloud.v2_balancers_in(vpc.as_deref()).await).await?;
        round.each(&mut it.target_groups_in, async |vpc| cloud.target_groups_in(vpc.as_deref()).await).await?;
        round.each(&mut it.role, async |name| cloud.role(name).await).await
    }

    async fn read_owners(&self, inventory: &mut Inventory, round: &mut Round) -> CloudResult<()> {
        let (it, cloud) = (&mut inventory.owners, self.cloud);
        round.batched(&mut it.instances, async |ids| cloud.instances(ids).await, |x| one(&x.id)).await?;
        round.each(&mut it.instances_in, async |vpc| cloud.instances_in(vpc.as_deref()).await).await?;
        round.each(&mut it.instances_using, async |(region, arn)| cloud.instances_using(region, arn).await).await?;
        round.each(&mut it.instance_is_protected, async |id| cloud.instance_is_protected(id).await).await?;
        round.each(&mut it.backends, async |id| cloud.backends(id).await).await?;
        round.each(&mut it.balancer_is_protected, async |arn| cloud.balancer_is_protected(arn).await).await?;
        round.batched(&mut it.vpcs, async |ids| cloud.vpcs(ids).await, |x| one(&x.id)).await?;
        round.batched(&mut it.ec2_kept, async |ids| cloud.ec2_kept(ids).await, one).await?;
        round.each(&mut it.scaling_group_tags, async |name| cloud.scaling_group_tags(name).await).await?;
        round.each(&mut it.role_tags, async |name| cloud.role_tags(name).await).await?;
        round.each(&mut it.profile_tags, async |name| cloud.profile_tags(name).await).await?;
        round.each(&mut it.nodegroup_names, async |cluster| cloud.nodegroup_names(cluster).await).await?;
        round.each(&mut it.fargate_profile_names, async |cluster| cloud.fargate_profile_names(cluster).await).await?;
        round.each(&mut it.cluster_names, async |()| cloud.cluster_names().await).await?;
        round.each(&mut it.cluster, async |name| cloud.cluster(name).await).await?;
        let (region, now) = (&inventory.region, inventory.read_at);
        round.each(&mut it.deletions, async |vpc| self.deletions(region, vpc, now).await).await
    }

    pub(crate) async fn deletions(&self, region: &str, vpc: &str, now: Time) -> CloudResult<Vec<DeletionJob>> {
        let jobs = self.store.family(&JobKey::family_of_deletions(region, vpc)).await?;
        let records = jobs.into_iter().filter_map(|job| match (job.is_running(now), job.target) {
            (open, Target::DeletedCluster(deletion)) => Some(DeletionJob { key: job.key, deletion, open }),
            _ => None,
        });
        Ok(records.collect())
    }
}

fn one<T>(key: &T) -> &[T] {
    std::slice::from_ref(key)
}

#[derive(Default)]
struct Round {
    reads: usize,
    failures: Vec<CloudError>,
}

impl Round {
    /// One call for each wanted key.
    async fn each<K: Ord, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        let wanted = table.take_wanted();
        if wanted.is_empty() {
            return Ok(());
        }
        let calls = wanted.into_iter().map(async |key| (read(&key).await, key));
        let mut answers = stream::iter(calls).buffered(READS_AT_ONCE);
        while let Some((answer, key)) = answers.next().await {
            self.note(&answer)?;
            table.insert(key, answer);
        }
        Ok(())
    }

    /// One call for many wanted keys. `keys_of` says which of them a found thing answers.
    async fn batched<V: Clone>(
        &mut self,
        table: &mut Table<String, Vec<V>>,
        read: impl AsyncFn(&[String]) -> CloudResult<Vec<V>>,
        keys_of: impl Fn(&V) -> &[String],
    ) -> CloudResult<()> {
        for keys in table.take_wanted().chunks(MOST_IDS) {
            let found = read(keys).await;
            self.note(&found)?;
            let mut by_key: BTreeMap<&String, Vec<V>> = BTreeMap::new();
            for thing in found.iter().flatten() {
                keys_of(thing).iter().for_each(|key| by_key.entry(key).or_default().push(thing.clone()));
            }
            for key in keys {
                let answer = found.as_ref().map(|_| by_key.remove(key).unwrap_or_default());
                table.insert(key.clone(), answer.map_err(Clone::clone));
            }
        }
        Ok(())
    }

    fn note<T>(&mut self, answer: &CloudResult<T>) -> CloudResult<()> {
        self.reads += 1;
        match answer {
            // A thing that vanished in the middle of a look has made the look stale.
            Err(error) if matches!(error.kind, ErrorKind::Transient | ErrorKind::Gone) => return Err(error.clone()),
            Err(error) => self.failures.push(error.clone()),
            Ok(_) => {}
        }
        Ok(())
    }
}
