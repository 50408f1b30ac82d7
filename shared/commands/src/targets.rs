//! From what a person gives `explain` or `fix` to the targets of jobs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use janitor_core::intake;
use janitor_core::inventory::{Inventory, Known};
use janitor_core::model::{
    ClusterName, DELETE_COMPLETE, ROLLBACK_FAILED, Stack, StackId, StackIdBuf, Tags, VpcId, VpcIdBuf, resource_type,
};
use janitor_core::output::{MAX_TARGETS, Output, Sign};
use janitor_core::plan::{Naming, traces};
use janitor_core::report::{Destroy, Diagnosis};
use janitor_core::settings::Settings;
use janitor_core::target::{SpecKind, Target, TargetSpec};
use janitor_core::text::NextStep;
use janitor_core::tree::Tree;

use crate::context::Context;
use crate::failure::Failure;

#[derive(Clone, Debug)]
pub enum Asked {
    /// By its flag.
    One(TargetSpec),
    /// As bare ids and ARNs.
    Several(Vec<TargetSpec>),
    Error(Output),
}

impl Asked {
    /// The output of a failed destroy. It is refused if there is nothing in it to look at.
    pub fn from_error(pasted: Output) -> Result<Self, Failure> {
        if pasted.shows(Sign::TooManyTargets) {
            let cause = format!("the text names more than {MAX_TARGETS} things that are stuck");
            return Err(Failure::new(cause, "Give the output of one destroy at a time."));
        }
        if pasted.stuck().next().is_some() || !pasted.hints.is_empty() {
            return Ok(Self::Error(pasted));
        }
        let cause = "the text names nothing whose deletion AWS refused or that timed out";
        Err(Failure::new(cause, remedy_for(&pasted).unwrap_or_else(|| {
            "Give the whole output of the destroy, standard error too (2>&1). Or name the target, with --cluster or \
             --stack, or let `eks-janitor scan` list what is stuck."
                .into()
        })))
    }

    fn specs(&self) -> Vec<&TargetSpec> {
        match self {
            Self::One(spec) => vec![spec],
            Self::Several(specs) => specs.iter().collect(),
            Self::Error(pasted) => pasted.stuck().collect(),
        }
    }

    /// Those that its targets may turn out to have.
    pub fn kinds(&self) -> Vec<SpecKind> {
        match self {
            Self::Error(_) => vec![SpecKind::Subnet, SpecKind::Cluster, SpecKind::Stack],
            _ => self.specs().iter().map(|it| it.kind).collect(),
        }
    }

    pub fn region_of_error(&self) -> Option<&str> {
        if let Self::Error(pasted) = self { pasted.region.as_deref() } else { None }
    }

    /// The region that the targets name, if they do.
    pub fn region(&self) -> Result<Option<&str>, Failure> {
        let several = |_| Failure::new("the targets are in several regions", "Give one run the targets of one region.");
        self.specs().into_iter().filter_map(TargetSpec::region).unique().at_most_one().map_err(several)
    }
}

/// What to do about a cause that the output states, and that names no target.
pub(crate) fn remedy_for(output: &Output) -> Option<String> {
    if !output.importers.is_empty() {
        let importers = output.importers.iter().join(" and ");
        return Some(format!("The stack exports a value that {importers} imports. Delete or change that first."));
    }
    let remedies = [
        (
            Sign::UnevictablePods,
            "A pod cannot be evicted, most likely because of a PodDisruptionBudget. If its workload can be stopped, delete that \
             budget, or give `eksctl delete cluster` --disable-nodegroup-eviction, or `eksctl delete nodegroup` \
             --disable-eviction.",
        ),
        (
            Sign::RoleCannotBeAssumed,
            "The stack's service role may have been deleted. Make it again, which `cdk bootstrap` does for the CDK's, or \
             give `aws cloudformation delete-stack` another with --role-arn.",
        ),
        (
            Sign::Kubernetes,
            "It looks like an error from inside Kubernetes, where an object may be waiting for its finalizer. If the \
             cluster is still up, `eks-janitor preflight --cluster NAME` names what hangs there. If it is gone, take its \
             Kubernetes objects out of the state with `terraform state rm`.",
        ),
    ];
    remedies.into_iter().find(|(sign, _)| output.shows(*sign)).map(|(_, remedy)| remedy.into())
}

pub(crate) struct Resolved {
    /// In the order in which they can go.
    pub targets: Vec<Target>,
    pub naming: Naming,
    /// The ids whose deletion the error shows to have been refused.
    pub by_tool: BTreeSet<String>,
    pub signs: BTreeSet<Sign>,
}

impl Resolved {
    /// The settings, with what the error has shown.
    pub fn settings(&self, given: &Settings) -> Settings {
        given.stating(|stated| (stated.by_tool, stated.signs) = (self.by_tool.clone(), self.signs.clone()))
    }
}

impl Context<'_> {
    pub(crate) async fn resolve(&self, asked: &Asked) -> Result<Resolved, Failure> {
        let named =
            |targets| Resolved { targets, naming: Naming::ByName, by_tool: BTreeSet::new(), signs: BTreeSet::new() };
        match asked {
            Asked::One(spec) => Ok(named(vec![self.resolve_flag(spec).await?])),
            Asked::Several(specs) => match self.resolve_all(specs, Naming::ByName).await? {
                (targets, missing) if missing.is_empty() => Ok(named(targets)),
                (_, missing) => Err(self.nothing_to_help(&missing.join("; "))),
            },
            Asked::Error(pasted) => {
                // A log also names what has gone since, and the stacks that were waited for and went well.
                let (mut targets, mut missing) = self.resolve_all(pasted.stuck(), Naming::ByError).await?;
                if targets.is_empty() {
                    let hinted = self.resolve_all(&pasted.hints, Naming::ByError).await?;
                    (targets, missing) = (hinted.0, [missing, hinted.1].concat());
                }
                if targets.is_empty() {
                    let failure = self.nothing_to_help(&format!(
                        "nothing that the text names is stuck here: {}",
                        missing.iter().take(5).join("; ")
                    ));
                    let causes = self.why_stacks_stand(pasted.stuck(), &pasted.signs).await?;
                    let failure = Failure { remedy: remedy_for(pasted).unwrap_or(failure.remedy), ..failure };
                    return Err(failure.with_steps(&causes));
                }
                let by_tool = pasted.stuck().filter(|it| it.kind.is_network()).map(|it| it.name().to_owned()).collect();
                Ok(Resolved { targets, naming: Naming::ByError, by_tool, signs: pasted.signs.clone() })
            }
        }
    }

    /// `--vpc` takes a gateway's id for its VPC.
    async fn resolve_flag(&self, spec: &TargetSpec) -> Result<Target, Failure> {
        let target = match self.resolve_one(spec, Naming::ByName).await? {
            Ok(target) => target,
            Err(cause) => {
                let causes = self.why_stacks_stand([spec], &BTreeSet::new()).await?;
                return Err(self.nothing_to_help(&cause).with_steps(&causes));
            }
        };
        match target {
            Target::Gateway { id } => {
                match self.cloud().gateways(std::slice::from_ref(&id)).await?.pop().map(|it| it.attached_to) {
                    Some(Some(vpc)) => Ok(Target::Vpc { id: vpc }),
                    Some(None) => Err(Failure::new(
                        format!("internet gateway {id} is attached to no VPC, so nothing holds it"),
                        "Run the destroy again, or give the VPC's own id.",
                    )),
                    None => Err(self.nothing_to_help(&format!("internet gateway {id} does not exist"))),
                }
            }
            target => Ok(target),
        }
    }

    /// What CloudFormation would refuse the deletion of these stacks for, where nobody is deleting them.
    pub(crate) async fn why_stacks_stand(
        &self,
        specs: impl IntoIterator<Item = &TargetSpec>,
        signs: &BTreeSet<Sign>,
    ) -> Result<Vec<NextStep>, Failure> {
        let is_stack_here =
            |spec: &&TargetSpec| spec.kind == SpecKind::Stack && spec.of_another_account(self.account()).is_none();
        let stacks = specs.into_iter().filter(is_stack_here).collect_vec();
        let judge = |inventory: &Inventory| {
            let roots = stacks.iter().filter_map(|spec| inventory.root_of(StackId::new(spec.as_given())).ok()?);
            let standing = roots.filter(|root| !root.is_being_deleted() && root.status != DELETE_COMPLETE);
            let diagnosis = Diagnosis { inventory, destroy: Destroy::FailedEarlier, signs };
            standing.unique_by(|root| &root.id).flat_map(|root| diagnosis.causes_in_stack(root)).collect_vec()
        };
        let (mut steps, _) = self.look(judge).await?;
        for step in &mut steps {
            self.flags.complete_step(step);
        }
        Ok(steps)
    }

    /// The inner error is why there is nothing to help.
    pub(crate) async fn resolve_one(
        &self,
        spec: &TargetSpec,
        naming: Naming,
    ) -> Result<Result<Target, String>, Failure> {
        // A person may also ask what stopped a rollback.
        let is_helped = |stack: &Stack| stack.is_being_deleted() || stack.status == ROLLBACK_FAILED;
        let cloud = self.cloud();
        Ok(match intake::resolve(spec, self.account(), is_helped, async |it| cloud.stack(it).await).await? {
            // An error's text proves no death, so there an empty VPC is no proof.
            Ok(Target::Cluster { name, .. }) => {
                Ok(Target::Cluster { vpcs: self.vpcs_of(&name).await?, name, named: naming == Naming::ByName })
            }
            resolved => resolved,
        })
    }

    /// Where to look for what a cluster left. A balancer or an interface can outlast every group with its tag.
    async fn vpcs_of(&self, cluster: &ClusterName) -> Result<BTreeSet<VpcIdBuf>, Failure> {
        if let Some(vpc) = &self.settings.stated.in_vpc {
            let exists = !self.cloud().vpcs(std::slice::from_ref(vpc)).await?.is_empty();
            return exists
                .then(|| [vpc.clone()].into())
                .ok_or_else(|| self.nothing_to_help(&format!("VPC {vpc} does not exist")));
        }
        Ok(self.look_fully(traces).await?.0.remove(cluster).unwrap_or_default())
    }

    /// The EC2 resources of one VPC become one target. Also returns why each of the others is none.
    pub(crate) async fn resolve_all(
        &self,
        specs: impl IntoIterator<Item = &TargetSpec>,
        naming: Naming,
    ) -> Result<(Vec<Target>, Vec<String>), Failure> {
        let mut resolved = Vec::new();
        for spec in specs {
            resolved.push(self.resolve_one(spec, naming).await?);
        }
        let (found, missing): (Vec<_>, Vec<_>) = resolved.into_iter().partition_result();
        let judge = |inventory: &Inventory| {
            let (mut targets, mut missing, mut by_vpc) =
                (Vec::new(), missing.clone(), BTreeMap::<_, BTreeSet<_>>::new());
            for target in &found {
                match place_of(inventory, target, naming) {
                    Ok(Place::Itself) => targets.push(target.clone()),
                    Ok(Place::InStack(id)) => targets.push(Target::Stack { id }),
                    Ok(Place::InVpc(vpc, id)) => _ = by_vpc.entry(vpc).or_default().insert(id),
                    Ok(Place::Gone) => missing.push(format!("{} is gone, or nobody is deleting it", target.title())),
                    Err(_) => {}
                }
            }
            targets.extend(by_vpc.into_iter().map(|(vpc, ids)| Target::Resources { vpc, ids }));
            let targets =
                targets.into_iter().unique_by(|it| it.key("")).sorted_by_cached_key(|it| wave_of(inventory, it));
            (targets.collect(), missing)
        };
        Ok(self.look_fully(judge).await?.0)
    }
}

enum Place {
    Itself,
    /// The root stack whose failure an error tells of.
    InStack(StackIdBuf),
    /// The VPC, and the resource's own id.
    InVpc(VpcIdBuf, String),
    Gone,
}

fn place_of(inventory: &Inventory, target: &Target, naming: Naming) -> Known<Place> {
    let subjects = &inventory.subjects;
    let in_stack = |stack: Option<&StackId>| -> Known<Option<Place>> {
        let root = stack.filter(|_| naming == Naming::ByError).map(|it| inventory.root_of(it)).transpose()?.flatten();
        Ok(root.filter(|it| it.is_being_deleted()).map(|it| Place::InStack(it.id.clone())))
    };
    let found: Option<(&str, &Tags, &VpcId)> = match target {
        Target::SecurityGroup { id } => subjects.groups.find(id)?.map(|it| (&*it.id, &it.tags, &*it.vpc)),
        Target::Subnet { id } => subjects.subnets.find(id)?.map(|it| (&*it.id, &it.tags, &*it.vpc)),
        Target::Vpc { id } => inventory.owners.vpcs.find(id)?.map(|it| (it.id.as_str(), &it.tags, &*it.id)),
        Target::Gateway { id } => {
            subjects.gateways.find(id)?.and_then(|it| Some((&*it.id, &it.tags, it.attached_to.as_deref()?)))
        }
        Target::Nodegroup { id, .. } => {
            let Some(nodegroup) =
                subjects.nodegroup.get(id)?.as_ref().filter(|it| it.is_ending() || it.failed_to_delete())
            else {
                return Ok(Place::Gone);
            };
            let owning =
                || Ok(subjects.stack_owning.get(&(resource_type::NODEGROUP.into(), id.to_string()))?.as_deref());
            return Ok(in_stack(
                nodegroup.tags.stack().map_or_else(owning, |it| Ok(Some(it)))?.map(StackId::as_str).map(StackId::new),
            )?
            .unwrap_or(Place::Itself));
        }
        _ => return Ok(Place::Itself),
    };
    let Some((id, tags, vpc)) = found else { return Ok(Place::Gone) };
    Ok(in_stack(tags.stack())?.unwrap_or(Place::InVpc(vpc.into(), id.into())))
}

/// Targets of one wave do not wait for each other. A network's stack cannot go before the stacks inside it, and what no
/// stack's job took is left for last.
pub(crate) fn wave_of(inventory: &Inventory, target: &Target) -> u8 {
    let id = match target {
        Target::Stack { id } => id,
        Target::Nodegroup { .. } => return 0,
        Target::Cluster { .. } => return 3,
        _ => return 4,
    };
    let stack = inventory.subjects.stack.get(id).ok().and_then(Option::as_ref);
    let tree = stack.and_then(|stack| Tree::read(inventory, stack).ok());
    let has = |kinds: &[&str]| {
        tree.as_ref().is_some_and(|tree| kinds.iter().any(|kind| tree.remaining(kind).next().is_some()))
    };
    if has(&[resource_type::VPC, resource_type::SUBNET]) { 2 } else { u8::from(has(&resource_type::CLUSTERS)) }
}
