//! One EKS cluster with its nodes, and the tool that will delete it.

use chrono::TimeDelta;
use fastrand::Rng;
use janitor_core::model::resource_type::*;
use janitor_core::model::{DELETE_IN_PROGRESS, NodegroupId};
use janitor_sim::build::Network;
use janitor_sim::{Account, minutes};

use crate::truth::{Incarnation, Truth, is_condemned};

#[derive(Clone, Debug)]
pub struct Site {
    pub cluster: Incarnation,
    pub network: Network,
    pub owns_vpc: bool,
    pub tool: Tool,
    pub fate: Fate,
    pub veto: Option<Veto>,
    pub eks_group: String,
    /// A group that the tool deletes after the cluster.
    pub cluster_group: String,
    pub node: String,
    /// A group that goes with the nodes, while the cluster still lives.
    pub node_group: String,
}

#[derive(Clone, Debug)]
pub enum Tool {
    /// `role` is a self-managed nodegroup's.
    Eksctl {
        nodes_stack: String,
        cluster_stack: String,
        role: Option<String>,
    },
    Terraform {
        nodegroup: NodegroupId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Lives,
    LosesNodes,
    Ends,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Veto {
    OnStacks,
    OnVpc,
}

impl Site {
    /// With no `network`, it has a VPC of its own.
    pub fn generate(aws: &mut Account, rng: &mut Rng, truth: &Truth, name: &str, network: Option<Network>) -> Self {
        let mut site = match rng.u8(..3) {
            0 => Self::terraform(aws, name, network),
            _ => Self::eksctl(aws, rng, name, network),
        };
        site.fate = [Fate::Lives, Fate::LosesNodes, Fate::Ends, Fate::Ends, Fate::Ends][rng.usize(..5)];
        if site.owns_vpc && rng.u8(..8) == 0 {
            site.add_veto(aws, rng);
        }
        site.allow_retries(truth);
        site
    }

    fn eksctl(aws: &mut Account, rng: &mut Rng, name: &str, network: Option<Network>) -> Self {
        let made = match &network {
            Some(network) => aws.eksctl_cluster_in(network, name),
            None => aws.eksctl_cluster(name),
        };
        let (nodes_stack, node, node_group, role) = if rng.bool() {
            let nodes = aws.eksctl_nodegroup(&made, "workers");
            (nodes.stack, nodes.node, nodes.group, Some(nodes.role))
        } else {
            let nodes = aws.nodegroup(&made.network, name, "workers");
            let stack = aws.stack(&format!("eksctl-{name}-nodegroup-workers"));
            let stack = stack.with("ManagedNodeGroup", NODEGROUP, &nodes.id.to_string()).id();
            (stack, nodes.node, nodes.remote_access_group, None)
        };
        if rng.bool() {
            aws.extend_stack(&made.stack).stopping_at_failure();
        }
        let cluster_stack = match rng.u8(..4) {
            0 => aws.stack(&format!("{name}-platform")).with("Cluster", STACK, &made.stack).id(),
            _ => made.stack,
        };
        Self {
            cluster: Incarnation::current(aws, name),
            owns_vpc: network.is_none(),
            network: made.network,
            tool: Tool::Eksctl { nodes_stack, cluster_stack, role },
            fate: Fate::Lives,
            veto: None,
            eks_group: made.eks_group,
            cluster_group: made.shared_group,
            node,
            node_group,
        }
    }

    fn terraform(aws: &mut Account, name: &str, network: Option<Network>) -> Self {
        let (owns_vpc, network) = (network.is_none(), network.unwrap_or_else(|| aws.network()));
        let eks_group = aws.cluster(&network, name);
        let nodes = aws.nodegroup(&network, name, "workers");
        Self {
            cluster: Incarnation::current(aws, name),
            cluster_group: aws.group(&network, &format!("{name}-cluster")).id(),
            owns_vpc,
            network,
            tool: Tool::Terraform { nodegroup: nodes.id },
            fate: Fate::Lives,
            veto: None,
            eks_group,
            node: nodes.node,
            node_group: nodes.remote_access_group,
        }
    }

    fn add_veto(&mut self, aws: &mut Account, rng: &mut Rng) {
        if self.stacks().is_empty() || rng.bool() {
            aws.keep(&self.network.vpc);
            self.veto = Some(Veto::OnVpc);
        } else {
            self.stacks().into_iter().for_each(|stack| aws.keep(stack));
            self.veto = Some(Veto::OnStacks);
        }
    }

    fn allow_retries(&self, truth: &Truth) {
        let (fate, veto, group) = (self.fate, self.veto, self.node_group.clone());
        match self.tool.clone() {
            Tool::Terraform { nodegroup } => {
                truth.allow(&nodegroup.to_string(), move |_| fate != Fate::Lives && veto.is_none())
            }
            Tool::Eksctl { nodes_stack, cluster_stack, .. } => {
                truth.allow(&cluster_stack.clone(), move |aws| is_condemned(aws, &cluster_stack) && veto.is_none());
                // A role is in no VPC, so that is all that a retry may still reach under a VPC's veto.
                truth.allow(&nodes_stack.clone(), move |aws| {
                    is_condemned(aws, &nodes_stack) && veto.is_none_or(|it| it == Veto::OnVpc && !aws.exists(&group))
                });
            }
        }
    }

    /// Its root stacks, in the order of their deletion.
    pub fn stacks(&self) -> Vec<&String> {
        match &self.tool {
            Tool::Eksctl { nodes_stack, cluster_stack, .. } => vec![nodes_stack, cluster_stack],
            Tool::Terraform { .. } => Vec::new(),
        }
    }

    pub fn cluster_stack(&self) -> Option<&String> {
        self.stacks().pop()
    }

    pub fn is_under_veto(&self, aws: &Account) -> bool {
        self.veto.is_some_and(|veto| veto == Veto::OnVpc || self.cluster_stack().is_some_and(|it| aws.exists(it)))
    }

    /// Runs the tool, as far as its fate goes. It never repeats a stack's deletion: that is left to the janitor.
    pub fn tear_down(&self, aws: &mut Account) {
        match &self.tool {
            _ if self.fate == Fate::Lives || self.is_torn_down(aws) => {}
            Tool::Eksctl { nodes_stack, .. } => {
                if !is_condemned(aws, nodes_stack) {
                    aws.delete_stack(nodes_stack).unwrap();
                }
                self.clone().await_nodes_stack(aws, minutes(25));
            }
            Tool::Terraform { nodegroup } => {
                let (nodegroup, Network { vpc, subnet }) = (nodegroup.to_string(), &self.network);
                let steps = [
                    (NODEGROUP, &nodegroup, true),
                    (CLUSTER, &self.cluster.name, self.fate == Fate::Ends && !self.cluster.is_over(aws)),
                    (GROUP, &self.cluster_group, self.fate == Fate::Ends),
                    (SUBNET, subnet, self.fate == Fate::Ends && self.owns_vpc),
                    (VPC, vpc, self.fate == Fate::Ends && self.owns_vpc),
                ];
                let due = steps.into_iter().filter(|step| step.2).map(|(kind, id, _)| (kind, id.as_str()));
                aws.destroy(&due.collect::<Vec<_>>());
            }
        }
    }

    /// eksctl goes on to the cluster only if the nodes' stack is deleted in time.
    fn await_nodes_stack(self, aws: &mut Account, patience: TimeDelta) {
        let [nodes_stack, cluster_stack] = self.stacks()[..] else { unreachable!("eksctl has two stacks") };
        if aws.stack_status(nodes_stack) == DELETE_IN_PROGRESS && patience > TimeDelta::zero() {
            aws.after(minutes(1), move |aws| self.await_nodes_stack(aws, patience - minutes(1)));
        } else if self.fate == Fate::Ends && !aws.exists(nodes_stack) && !is_condemned(aws, cluster_stack) {
            aws.delete_stack(cluster_stack).unwrap();
        }
    }

    pub fn is_torn_down(&self, aws: &Account) -> bool {
        let last = match (&self.tool, self.fate) {
            (_, Fate::Lives) => return false,
            (Tool::Eksctl { nodes_stack, .. }, Fate::LosesNodes) => nodes_stack,
            (Tool::Eksctl { cluster_stack, .. }, Fate::Ends) => cluster_stack,
            (Tool::Terraform { nodegroup }, Fate::LosesNodes) => &nodegroup.to_string(),
            (Tool::Terraform { .. }, Fate::Ends) if self.owns_vpc => &self.network.vpc,
            (Tool::Terraform { .. }, Fate::Ends) => &self.cluster_group,
        };
        !aws.exists(last)
    }
}
