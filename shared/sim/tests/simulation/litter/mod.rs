//! What lies around a cluster: garbage, and things that only look like it.

mod garbage;
mod look_alikes;

use fastrand::Rng;
use janitor_core::settings::Settings;
use janitor_sim::Account;
use janitor_sim::build::Ingress;

use crate::site::Site;
use crate::truth::Truth;

/// What a thing does to its site's teardown when the janitor is working well, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// The first attempt may fail.
    Delays,
    /// It stops a teardown that includes the VPC.
    HoldsVpc,
    Stops,
}

pub struct Litter<'a> {
    pub aws: &'a mut Account,
    pub rng: &'a mut Rng,
    pub truth: &'a Truth,
    pub settings: &'a Settings,
    pub site: &'a Site,
}

type Maker<'a> = fn(&mut Litter<'a>) -> Effect;

impl<'a> Litter<'a> {
    pub fn scatter(mut self) -> Vec<Effect> {
        self.dies_with_cluster(&self.site.eks_group);
        let mut makers = self.rng.choose_multiple(Self::GARBAGE, 4);
        makers.truncate(self.rng.usize(1..=4));
        let look_alikes = [0, 0, 1, 2][self.rng.usize(..4)];
        makers.extend(self.rng.choose_multiple(Self::LOOK_ALIKES, look_alikes));
        makers.into_iter().map(|make| make(&mut self)).collect()
    }

    fn allow(&self, id: &str, when: impl Fn(&Account, &Site) -> bool + 'static) {
        let site = self.site.clone();
        self.truth.allow(id, move |aws| !site.is_under_veto(aws) && when(aws, &site));
    }

    fn dies_with_cluster(&self, id: &str) {
        self.allow(id, |aws, site| site.cluster.is_over(aws));
    }

    fn any_group(&mut self) -> &'a str {
        [&self.site.eks_group, &self.site.cluster_group, &self.site.node_group][self.rng.usize(..3)]
    }

    /// One that is deleted only after the cluster.
    fn late_group(&mut self) -> &'a str {
        if self.rng.bool() { &self.site.eks_group } else { &self.site.cluster_group }
    }

    /// For what only a stack's job may remove: Terraform's resources are never doomed.
    fn needs_stack(&self, otherwise: Effect) -> Effect {
        if self.site.cluster_stack().is_some() { Effect::None } else { otherwise }
    }

    fn any_ingress(&mut self, cluster: &str) -> Ingress {
        match self.rng.bool() {
            true => self.aws.ingress(&self.site.network, cluster, "web"),
            false => self.aws.classic_service(&self.site.network, cluster, "web"),
        }
    }
}
