//! One EKS cluster with its nodes, and the tool that will delete it.

use std::cell::Cell;
use std::rc::Rc;

use chrono::TimeDelta;
use fastrand::Rng;
use janitor_core::model::resource_type::*;
use janitor_core::model::{DELETE_IN_PROGRESS, NodegroupId};
use janitor_sim::build::Network;
use janitor_sim::{Account, Caller, minutes};

use crate::shields::{Part, Shields, Since, Veto};
use crate::truth::{Incarnation, Truth, is_condemned};

#[derive(Clone, Debug)]
pub struct Site {
    pub cluster: Incarnation,
    pub network: Network,
    pub owns_vpc: bool,
    pub tool: Tool,
    pub fate: Fate,
    pub veto: Option<Veto>,
    pub shields: Shields,
    /// When somebody began to delete its nodes' stack, and its cluster or that one's stack.
    pub nodes_began: Since,
    pub cluster_began: Since,
    /// When an operator said that its cluster's group is going, and that its VPC is.
    pub group_stated: Since,
    pub vpc_stated: Since,
    /// A guard reads what the site's tool prints, which is as good as an operator's word.
    pub is_overheard: Rc<Cell<bool>>,
    /// With no stack, something is in the way that goes only once what it holds is doomed.
    pub needs_doom: Rc<Cell<bool>>,
    pub eks_group: String,
    /// A group that the tool deletes after the cluster.
    pub cluster_group: String,
    pub node: String,
    /// A group that goes with the nodes, while the cluster still lives.
    pub node_group: String,
}

#[derive(Clone, Debug)]
pub enum Tool {
    /// eksctl or CDK. `role` is a self-managed nodegroup's.
    Stacks { nodes_stack: String, cluster_stack: String, role: Option<String> },
    Terraform {
        nodegroup: NodegroupId,
        /// The cluster's group is tagged `owned`, and not merely with its name.
        owns_group: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Lives,
    LosesNodes,
    Ends,
}

impl Site {
    /// With no `network`, it has a VPC of its own.
    pub fn generate(
        aws: &mut Account,
        rng: &mut Rng,
        truth: &Truth,
        name: &str,
        network: Option<Network>,
        is_tidy: bool,
    ) -> Self {
        let has_veto = !is_tidy && rng.bool();
        let mut site = match rng.u8(..3) {
            0 => Self::terraform(aws, name, network, has_veto || rng.u8(..4) > 0),
            _ => Self::with_stacks(aws, rng, name, network),
        };
        site.fate =
            [Fate::Lives, Fate::LosesNodes, Fate::Ends, Fate::Ends, Fate::Ends, Fate::Ends, Fate::Ends][rng.usize(..7)];
        if has_veto {
            let veto = Veto::choose(rng, &site);
            veto.impose(aws, rng, &site);
            site.veto = Some(veto);
        } else if rng.bool() {
            site.protect_until_deleted(aws);
        }
        site.allow_retries(truth);
        site
    }

    fn with_stacks(aws: &mut Account, rng: &mut Rng, name: &str, network: Option<Network>) -> Self {
        let made = match (&network, rng.u8(..3) == 0) {
            (Some(network), false) => aws.eksctl_cluster_in(network, name),
            (None, false) => aws.eksctl_cluster(name),
            (Some(network), true) => aws.cdk_cluster_in(network, name),
            (None, true) => {
                let network = aws.network();
                let made = aws.cdk_cluster_in(&network, name);
                aws.extend_stack(&made.stack).network(&network);
                made
            }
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
            0 => aws.stack(&format!("{name}-platform")).with_service_role().with("Cluster", STACK, &made.stack).id(),
            _ => made.stack,
        };
        let (cluster, tool) = (Incarnation::current(aws, name), Tool::Stacks { nodes_stack, cluster_stack, role });
        Self::new(cluster, made.network, network.is_none(), tool, [made.eks_group, made.shared_group, node_group], node)
    }

    fn terraform(aws: &mut Account, name: &str, network: Option<Network>, owns_group: bool) -> Self {
        let (owns_vpc, network) = (network.is_none(), network.unwrap_or_else(|| aws.network()));
        let eks_group = aws.cluster(&network, name);
        let nodes = aws.nodegroup(&network, name, "workers");
        let group = aws.group(&network, &format!("{name}-cluster"));
        let group = if owns_group { group.owned_by(name) } else { group.tag("KubernetesCluster", name) }.id();
        let (tool, groups) =
            (Tool::Terraform { nodegroup: nodes.id, owns_group }, [eks_group, group, nodes.remote_access_group]);
        Self::new(Incarnation::current(aws, name), network, owns_vpc, tool, groups, nodes.node)
    }

    fn new(
        cluster: Incarnation,
        network: Network,
        owns_vpc: bool,
        tool: Tool,
        groups: [String; 3],
        node: String,
    ) -> Self {
        let [eks_group, cluster_group, node_group] = groups;
        let [nodes_began, cluster_began, group_stated, vpc_stated] = Default::default();
        let (fate, veto, shields, needs_doom) = (Fate::Lives, None, Shields::default(), Rc::default());
        Self {
            cluster,
            network,
            owns_vpc,
            tool,
            fate,
            veto,
            shields,
            nodes_began,
            cluster_began,
            group_stated,
            vpc_stated,
            is_overheard: Rc::default(),
            needs_doom,
            eks_group,
            cluster_group,
            node,
            node_group,
        }
    }

    /// As eksctl does. It must stop no teardown, but the nodes' stack does shield its things until then.
    fn protect_until_deleted(&self, aws: &mut Account) {
        for stack in self.stacks() {
            aws.protect(stack);
        }
        if let Some(stack) = self.stacks().first().map(|&it| it.clone()) {
            self.shields.raise(Part::NodesStack, move |aws| !is_condemned(aws, &stack));
        }
    }

    /// A role is in no VPC and of no cluster, so a stack's group must be left for their vetoes to reach its retry.
    fn allow_retries(&self, truth: &Truth) {
        let allow = |stack: &String, own: Part, group: &String| {
            let (id, group, shields) = (stack.clone(), group.clone(), self.shields.clone());
            truth.allow(stack, move |aws| {
                let is_in_reach = aws.exists(&group) && shields.cover(aws, &[Part::Network, Part::Cluster]);
                is_condemned(aws, &id) && !shields.cover(aws, &[own]) && !is_in_reach
            });
        };
        match &self.tool {
            Tool::Terraform { nodegroup, .. } => {
                let (fate, shields) = (self.fate, self.shields.clone());
                truth.allow(&nodegroup.to_string(), move |aws| {
                    fate != Fate::Lives && !shields.cover(aws, &[Part::Network, Part::Cluster])
                });
            }
            Tool::Stacks { nodes_stack, cluster_stack, .. } => {
                allow(nodes_stack, Part::NodesStack, &self.node_group);
                allow(cluster_stack, Part::ClustersStack, &self.cluster_group);
                let (shields, vpc) = (self.shields.clone(), self.network.vpc.clone());
                truth.restrict(cluster_stack, move |aws| !(aws.exists(&vpc) && shields.cover(aws, &[Part::Network])));
            }
        }
    }

    /// Its root stacks, in the order of their deletion.
    pub fn stacks(&self) -> Vec<&String> {
        match &self.tool {
            Tool::Stacks { nodes_stack, cluster_stack, .. } => vec![nodes_stack, cluster_stack],
            Tool::Terraform { .. } => Vec::new(),
        }
    }

    pub fn cluster_stack(&self) -> Option<&String> {
        self.stacks().pop()
    }

    pub fn is_terraforms(&self) -> bool {
        self.cluster_stack().is_none()
    }

    /// Runs the tool, as far as its fate goes. It never repeats a stack's deletion: that is left to the janitor.
    pub fn tear_down(&self, aws: &mut Account) {
        match &self.tool {
            _ if self.fate == Fate::Lives || self.is_torn_down(aws) => {}
            Tool::Stacks { nodes_stack, .. } => {
                if !is_condemned(aws, nodes_stack) {
                    delete(aws, nodes_stack, &self.nodes_began);
                }
                self.clone().await_nodes_stack(aws, minutes(25));
            }
            Tool::Terraform { nodegroup, .. } => {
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
            if self.veto == Some(Veto::StackStands) {
                self.cluster_began.set(aws.now());
                aws.delete_cluster(&self.cluster.name, Caller::User).unwrap();
            } else {
                delete(aws, cluster_stack, &self.cluster_began);
            }
        }
    }

    pub fn is_torn_down(&self, aws: &Account) -> bool {
        let last = match (&self.tool, self.fate) {
            (_, Fate::Lives) => return false,
            (Tool::Stacks { nodes_stack, .. }, Fate::LosesNodes) => nodes_stack,
            (Tool::Stacks { cluster_stack, .. }, Fate::Ends) => cluster_stack,
            (Tool::Terraform { nodegroup, .. }, Fate::LosesNodes) => &nodegroup.to_string(),
            (Tool::Terraform { .. }, Fate::Ends) if self.owns_vpc => &self.network.vpc,
            (Tool::Terraform { .. }, Fate::Ends) => &self.cluster_group,
        };
        !aws.exists(last)
    }
}

fn delete(aws: &mut Account, stack: &str, began: &Since) {
    began.set(aws.now());
    aws.unprotect_stack(stack);
    aws.delete_stack(stack).unwrap();
}
