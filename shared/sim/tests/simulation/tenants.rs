//! Tenants: living things that use what a teardown would take away, each in a way that AWS lists.
//!
//! No rule of the janitor's is consulted. The generator notes what each tenant uses, and at the end every tenant that
//! has stayed must have lost none of it to a change or a retry of the janitor's.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use janitor_core::Time;
use janitor_core::model::resource_type::{GROUP, INGRESS, PROFILE};
use janitor_sim::build::Network;
use janitor_sim::{ACCOUNT_ID, Account, Change, minutes, seconds};

use crate::shields::TAKES_HOLD_IN_LISTING;
use crate::site::{Site, Tool};
use crate::truth::{TENANT_TAG, Truth, has_members, is_condemned};

/// The last two are of services that do not exist, so no list of the janitor's can have them.
const SERVICES: [(&str, &str); 4] = [
    ("RDSNetworkInterface", "interface"),
    ("EFS mount target for fs-0a1b2c3d (fsmt-0a1b2c3d)", "efs"),
    ("Quantum Ledger Bridge qlb-0a1b2c3d", "quantum_ledger"),
    ("", "interface"),
];

/// Something that a tenant depends on.
#[derive(Clone, Debug)]
struct Used {
    id: String,
    /// The root stack whose retry would delete it.
    stack: Option<String>,
}

fn used(id: &str, stack: Option<&String>) -> Used {
    Used { id: id.into(), stack: stack.cloned() }
}

/// What has moved in: the ENIs or instances by which AWS lists it, and what it uses.
struct Tenant {
    parts: Vec<String>,
    uses: Vec<Used>,
    /// The instance profile through which it has its role. Once the stack's owner has deleted that, it has no role.
    profile: Option<String>,
}

impl Tenant {
    fn new(parts: Vec<String>, uses: Vec<Used>) -> Self {
        Self { parts, uses, profile: None }
    }
}

/// Adds a tenant to the account, unless what it would use has gone by then.
type Arrival = Box<dyn FnOnce(&mut Account, &mut Rng) -> Option<Tenant>>;

#[derive(Clone, Default)]
pub struct Tenants {
    staying: Rc<RefCell<Vec<(Tenant, Time)>>>,
    /// What a tenant was using when the janitor retried the stack that has it.
    at_risk: Rc<RefCell<Vec<String>>>,
}

impl Tenants {
    /// Gives a site one or two tenants. Each comes before, during or after the teardown, and some leave again.
    pub fn add(&self, aws: &mut Account, rng: &mut Rng, truth: &Truth, site: &Site) {
        let mut surroundings = Surroundings { aws, rng, truth, site };
        surroundings.make_first_attempt_fail();
        let kinds = surroundings.rng.choose_multiple(Surroundings::KINDS, 2);
        let count = surroundings.rng.usize(1..=2);
        let arrivals: Vec<_> = kinds.into_iter().take(count).filter_map(|kind| kind(&mut surroundings)).collect();
        for arrive in arrivals {
            let (tenants, mut own_rng) = (self.clone(), rng.fork());
            let delay = if rng.bool() { seconds(0) } else { seconds(rng.i64(0..5400)) };
            aws.after(delay, move |aws| {
                let Some(tenant) = arrive(aws, &mut own_rng) else { return };
                tenants.move_in(aws, &mut own_rng, tenant);
            });
        }
    }

    fn move_in(&self, aws: &mut Account, rng: &mut Rng, tenant: Tenant) {
        aws.note("tenant", format!("{:?} comes, and uses {:?}", tenant.parts, tenant.uses));
        if rng.u8(..4) > 0 || tenant.parts.is_empty() {
            return self.staying.borrow_mut().push((tenant, aws.now()));
        }
        aws.after(minutes(rng.i64(1..240)), move |aws| {
            for part in &tenant.parts {
                aws.has.interfaces.remove(part);
                aws.shut_down(part);
            }
        });
    }

    /// Returns what a tenant loses to this change at once. What it may lose to a retry is noted for [`Self::lost`].
    pub fn witness(&self, aws: &Account, change: &Change) -> Option<String> {
        let staying = self.staying.borrow();
        let listed = staying.iter().filter(|(_, since)| *since + TAKES_HOLD_IN_LISTING <= aws.now());
        let listed = listed.filter(|(tenant, _)| tenant.profile.as_ref().is_none_or(|it| aws.exists(it)));
        for Used { id, stack } in listed.flat_map(|(tenant, _)| &tenant.uses) {
            let is_there = aws.exists(id) && !aws.has.clusters.get(id).is_some_and(|it| it.is_ending());
            if change.id == *id {
                return Some(id.clone());
            } else if stack.as_ref() == Some(&change.id) && is_there {
                self.at_risk.borrow_mut().push(id.clone());
            }
        }
        None
    }

    /// What tenants have lost to a retry.
    pub fn lost(&self, aws: &Account) -> Vec<String> {
        self.at_risk.borrow().iter().filter(|id| !aws.exists(id)).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.staying.borrow().len()
    }
}

/// Builds what a tenant will use. All of it is garbage, or the site's own, for as long as no tenant does.
struct Surroundings<'a> {
    aws: &'a mut Account,
    rng: &'a mut Rng,
    truth: &'a Truth,
    site: &'a Site,
}

impl Surroundings<'_> {
    const KINDS: [fn(&mut Self) -> Option<Arrival>; 8] = [
        Self::user_of_routes,
        Self::users_of_stacks_rule,
        Self::users_of_rule_naming_cluster_group,
        Self::user_of_role,
        Self::user_of_profile,
        Self::node_of_cluster,
        Self::target_of_balancer,
        Self::pod_that_serves,
    ];

    /// Lambda holds a group for longer than CloudFormation waits, so the rest of a stack is left to a retry.
    fn make_first_attempt_fail(&mut self) {
        for stack in self.site.stacks() {
            if self.rng.u8(..3) == 0 {
                continue;
            }
            let group = self.aws.group(&self.site.network, "hook").id();
            let members = self.aws.extend_stack(stack).with("Hook", GROUP, &group).stopping_at_failure();
            if self.rng.bool() {
                members.deleted_first();
            }
            let eni = self.aws.service_interface(&self.site.network, "AWS Lambda VPC ENI-hook").in_group(&group).id();
            release_after_failure(self.aws, stack.clone(), eni, 240);
        }
    }

    /// It is anywhere in the VPC, and needs only the way out, and GuardDuty's endpoint if there is one.
    fn user_of_routes(&mut self) -> Option<Arrival> {
        let (network, stack) = (self.site.network.clone(), self.site.cluster_stack());
        let route = format!("rtb-0a1b2c3d{:09x}|0.0.0.0/0", self.rng.u32(..));
        if let Some(stack) = stack {
            self.aws.extend_stack(stack).with("DefaultRoute", "AWS::EC2::Route", &route).deleted_late();
            self.aws.has.vpc_of_other.insert(route.clone(), network.vpc.clone().into());
        }
        let route = used(&route, stack);
        Some(Box::new(move |aws, rng| {
            let endpoints = aws.has.endpoints.values().filter(|it| it.vpc == network.vpc);
            let uses = endpoints.map(|it| used(&it.id, None)).chain([route]).collect();
            Some(Tenant::new(vec![settle(aws, rng, &network, None)?], uses))
        }))
    }

    /// A client and its server. Neither group is the stack's, but the rule between them is.
    fn users_of_stacks_rule(&mut self) -> Option<Arrival> {
        let stack = self.site.cluster_stack()?;
        let [clients, servers] = ["clients", "servers"].map(|name| self.aws.group(&self.site.network, name).id());
        let rule = self.aws.rule(&servers, &clients).id();
        self.aws.extend_stack(stack).with("ClientsToServers", INGRESS, &rule).deleted_late();
        Some(self.client_and_server([clients, servers], used(&rule, Some(stack))))
    }

    fn users_of_rule_naming_cluster_group(&mut self) -> Option<Arrival> {
        let (clients, servers) = (self.site.cluster_group.clone(), self.aws.group(&self.site.network, "servers").id());
        let (rule, named) = (self.aws.rule(&servers, &clients).id(), clients.clone());
        self.truth.allow(&rule, move |aws| !has_members(aws, &named));
        Some(self.client_and_server([clients, servers], used(&rule, None)))
    }

    fn client_and_server(&self, groups: [String; 2], rule: Used) -> Arrival {
        let network = self.site.network.clone();
        Box::new(move |aws, rng| {
            groups.iter().chain([&rule.id]).all(|id| aws.exists(id)).then_some(())?;
            let parts = groups.iter().map(|group| settle(aws, rng, &network, Some(group))).collect::<Option<_>>()?;
            Some(Tenant::new(parts, vec![rule]))
        })
    }

    /// An instance in another VPC, or else a nodegroup or a profile that has no node just now.
    fn user_of_role(&mut self) -> Option<Arrival> {
        let Tool::Stacks { role: Some(role), nodes_stack, .. } = self.site.tool.clone() else { return None };
        let (policy, stack) = (format!("{role}/Shared"), nodes_stack.clone());
        if self.rng.bool() {
            self.aws.attach_policy(&role, "Shared");
            self.truth.allow(&policy, move |aws| is_condemned(aws, &stack));
        }
        let own_profile = self.aws.has.roles[&role].profiles[0].name.clone();
        self.truth.allow(&format!("{role}/{own_profile}"), move |aws| !aws.exists(&own_profile));
        Some(Box::new(move |aws, rng| {
            let profiles = &aws.has.roles.get(&role)?.profiles;
            let profile = profiles.iter().find(|it| it.name.ends_with("NodeInstanceProfile")).cloned();
            let mut uses = vec![used(&role, Some(&nodes_stack)), used(&policy, None)];
            let (elsewhere, name) = (aws.network(), format!("tenant-{}", rng.u32(..)));
            match (rng.u8(..3), profile) {
                (0, Some(profile)) => {
                    let instance = aws.instance(&elsewhere, &[]).id();
                    aws.has.instance_profiles.insert(instance.clone(), profile.arn);
                    uses.push(used(&profile.name, Some(&nodes_stack)));
                    return Some(Tenant { parts: vec![instance], uses, profile: Some(profile.name) });
                }
                (1, _) => {
                    aws.cluster(&elsewhere, &name);
                    let nodes = aws.nodegroup(&elsewhere, &name, "batch");
                    aws.shut_down(&nodes.node);
                    let nodegroup = aws.has.nodegroups.get_mut(&nodes.id.to_string())?;
                    nodegroup.role = Some(format!("arn:aws:iam::{ACCOUNT_ID}:role/{role}"));
                }
                _ => {
                    aws.profile(&role, &name);
                    uses.push(used(&format!("{role}/{name}"), None));
                }
            }
            Some(Tenant::new(Vec::new(), uses))
        }))
    }

    /// An instance in another VPC, which has a profile that the stack made for a role that is not the stack's.
    fn user_of_profile(&mut self) -> Option<Arrival> {
        let (stack, name) = (self.site.cluster_stack()?.clone(), format!("borrowed-{}", self.rng.u32(..)));
        let role = self.aws.role(&format!("{name}-role")).id();
        let arn = self.aws.profile(&role, &name);
        self.aws.extend_stack(&stack).with("BorrowedProfile", PROFILE, &name).deleted_late();
        Some(Box::new(move |aws, _| {
            aws.exists(&name).then_some(())?;
            let elsewhere = aws.network();
            let instance = aws.instance(&elsewhere, &[]).id();
            aws.has.instance_profiles.insert(instance.clone(), arn);
            Some(Tenant::new(vec![instance], vec![used(&name, Some(&stack))]))
        }))
    }

    /// A node that somebody joined to the cluster by hand.
    fn node_of_cluster(&mut self) -> Option<Arrival> {
        let (site, stack) = (self.site.clone(), self.site.cluster_stack()?.clone());
        let cluster = Used { id: site.cluster.name.clone(), stack: Some(stack) };
        Some(Box::new(move |aws, _| {
            site.cluster.is_active(aws).then_some(())?;
            let own = aws.subnet(&site.network.vpc);
            let node = aws.node(&own, &site.cluster.name, &[]).tag(TENANT_TAG, "").id();
            Some(Tenant::new(vec![node], vec![cluster]))
        }))
    }

    /// An instance that somebody registered with one of the cluster's load balancers.
    fn target_of_balancer(&mut self) -> Option<Arrival> {
        let site = self.site.clone();
        let ingress = self.aws.ingress(&site.network, &site.cluster.name, "shared");
        for id in [&ingress.balancer, &ingress.targets, &ingress.group] {
            let cluster = site.cluster.clone();
            self.truth.allow(id, move |aws| cluster.is_over(aws));
        }
        Some(Box::new(move |aws, rng| {
            aws.exists(&ingress.balancer).then_some(())?;
            let server = aws.instance(&site.network, &[]).tag(TENANT_TAG, "").id();
            aws.register(&ingress.targets, &server, rng.bool());
            let uses = vec![used(&ingress.balancer, None), used(&ingress.targets, None)];
            Some(Tenant::new(vec![server], uses))
        }))
    }

    /// A pod goes on serving after its control plane has gone, through an ENI that holds the cluster's group.
    fn pod_that_serves(&mut self) -> Option<Arrival> {
        let site = self.site.clone();
        let node = self.aws.node(&site.network, &site.cluster.name, &[]).id();
        let eni = self.aws.pod_interface(&site.network, &node).in_group(&site.cluster_group).id();
        let cluster = site.cluster.clone();
        self.truth.allow(&eni, move |aws| cluster.is_over(aws));
        let targets = self.aws.target_group(&site.network, "orders", &[]).id();
        Some(Box::new(move |aws, _| {
            let interface = aws.has.interfaces.get(&eni).filter(|it| !it.is_detached() && !it.is_detaching())?;
            let address = interface.addresses[0].addr().to_string();
            aws.register(&targets, &address, true);
            Some(Tenant::new(Vec::new(), vec![used(&eni, None)]))
        }))
    }
}

/// Puts something of a random kind in the VPC, in the site's subnet or in one of its own. Returns its id.
fn settle(aws: &mut Account, rng: &mut Rng, network: &Network, group: Option<&String>) -> Option<String> {
    aws.exists(&network.vpc).then_some(())?;
    let network = if aws.exists(&network.subnet) && rng.bool() { network.clone() } else { aws.subnet(&network.vpc) };
    let groups = Vec::from_iter(group.map(String::as_str));
    let Some((description, kind)) = SERVICES.get(rng.usize(..=SERVICES.len())) else {
        let instance = aws.instance(&network, &groups).tag(TENANT_TAG, "").id();
        let primary = aws.has.interfaces.values().find(|it| it.instance() == Some(&instance))?.id.clone();
        aws.tag(&primary, TENANT_TAG, "");
        return Some(instance);
    };
    let mut eni = aws.service_interface(&network, description).tag(TENANT_TAG, "");
    (eni.kind, eni.groups) = ((*kind).into(), groups.into_iter().map(Into::into).collect());
    if rng.u8(..6) == 0 {
        eni.account = Some("444455556666".into());
    }
    Some(eni.id())
}

/// Lambda lets go of the ENI some minutes after the stack has failed, or else when nobody looks any more.
fn release_after_failure(aws: &mut Account, stack: String, eni: String, minutes_left: u32) {
    if minutes_left == 0 || aws.stack_status(&stack) == "DELETE_FAILED" {
        aws.after(minutes(8), move |aws| drop(aws.has.interfaces.remove(&eni)));
    } else {
        aws.after(minutes(5), move |aws| release_after_failure(aws, stack, eni, minutes_left - 5));
    }
}
