//! EC2's changes: what refuses each, and what follows it later.

use janitor_core::error::CloudResult;
use janitor_core::model::{Interface, VpcId};
use serde_json::{Value, json};

use super::{Account, Api, Caller};
use crate::seconds;

const HELD: &str = "DependencyViolation";

impl Account {
    pub fn delete_interface(&mut self, id: &str) -> CloudResult<()> {
        let api = Api("ec2:DeleteNetworkInterface");
        let interface = api.found(self.has.interfaces.get(id), "InvalidNetworkInterfaceID.NotFound")?;
        api.in_use_if(interface.status != "available", "InvalidNetworkInterface.InUse", "it is currently in use")?;
        self.has.interfaces.remove(id);
        Ok(())
    }

    pub fn detach_interface(&mut self, attachment_id: &str) -> CloudResult<()> {
        let api = Api("ec2:DetachNetworkInterface");
        let is_it = |it: &&mut Interface| it.attachment.as_ref().is_some_and(|it| it.id == attachment_id);
        let interface = api.found(self.has.interfaces.values_mut().find(is_it), "InvalidAttachmentID.NotFound")?;
        let attachment = interface.attachment.as_mut().expect("it was found by its attachment");
        let is_fixed = attachment.device_index == Some(0) || interface.requester_managed;
        api.refuse_if(is_fixed, "OperationNotPermitted", "this interface cannot be detached")?;
        attachment.status = "detaching".into();
        let id = interface.id.clone();
        self.after(seconds(5), move |account| account.has.interfaces.get_mut(&id).into_iter().for_each(set_free));
        Ok(())
    }

    pub fn revoke_rule(&mut self, id: &str) -> CloudResult<()> {
        let api = Api("ec2:RevokeSecurityGroupIngress");
        api.found(self.has.rules.remove(id), "InvalidSecurityGroupRuleId.NotFound").map(drop)
    }

    pub fn delete_group(&mut self, id: &str, caller: Caller) -> CloudResult<()> {
        self.call_on_network(Api("ec2:DeleteSecurityGroup"), caller, ("groupId", id), |account, api| {
            let has = &mut account.has;
            let group = api.found(has.groups.get(id), "InvalidGroup.NotFound")?;
            api.refuse_if(group.name == "default", "CannotDelete", "the default group cannot be deleted")?;
            let mut naming = has.rules.values().filter(|it| it.peer.as_deref() == Some(id) && it.group != id);
            let is_held = has.interfaces.values().any(|it| it.groups.contains(&group.id))
                || naming.any(|rule| has.groups[&rule.group].vpc == group.vpc);
            api.in_use_if(is_held, HELD, &format!("resource {id} has a dependent object"))?;
            has.groups.remove(id);
            has.rules.retain(|_, rule| rule.group != id);
            Ok(())
        })
    }

    pub fn delete_subnet(&mut self, id: &str, caller: Caller) -> CloudResult<()> {
        self.call_on_network(Api("ec2:DeleteSubnet"), caller, ("subnetId", id), |account, api| {
            api.found(account.has.subnets.get(id), "InvalidSubnetID.NotFound")?;
            let is_held = account.has.interfaces.values().any(|it| it.subnet == id);
            api.in_use_if(is_held, HELD, &format!("The subnet '{id}' has dependencies and cannot be deleted."))?;
            account.has.subnets.remove(id);
            Ok(())
        })
    }

    pub fn delete_vpc(&mut self, id: &str, caller: Caller) -> CloudResult<()> {
        self.call_on_network(Api("ec2:DeleteVpc"), caller, ("vpcId", id), |account, api| {
            let has = &mut account.has;
            api.found(has.vpcs.get(id), "InvalidVpcID.NotFound")?;
            let is_held = has.subnets.values().any(|it| it.vpc == id)
                || has.groups.values().any(|it| it.vpc == id && it.name != "default")
                || has.gateways.values().any(|it| it.attached_to.as_deref() == Some(VpcId::new(id)))
                || has.endpoints.values().any(|it| it.vpc == id && it.state != "deleted")
                || has.balancers.values().any(|it| it.vpc == id)
                || has.components.values().any(|(vpc, _)| vpc == id);
            api.in_use_if(is_held, HELD, &format!("The vpc '{id}' has dependencies and cannot be deleted."))?;
            has.vpcs.remove(id);
            has.groups.retain(|_, group| group.vpc != id);
            has.rules.retain(|_, rule| has.groups.contains_key(&rule.group));
            Ok(())
        })
    }

    pub fn detach_gateway(&mut self, id: &str, caller: Caller) -> CloudResult<()> {
        self.call_on_network(Api("ec2:DetachInternetGateway"), caller, ("internetGatewayId", id), |account, api| {
            let gateway = api.found(account.has.gateways.get_mut(id), "InvalidInternetGatewayID.NotFound")?;
            let vpc = api.found(gateway.attached_to.as_ref(), "Gateway.NotAttached")?;
            let is_held = account.has.interfaces.values().any(|it| it.vpc == *vpc && it.has_public_address);
            api.in_use_if(is_held, HELD, &format!("Network {vpc} has some mapped public address(es)."))?;
            gateway.attached_to = None;
            Ok(())
        })
    }

    pub fn delete_gateway(&mut self, id: &str) -> CloudResult<()> {
        let api = Api("ec2:DeleteInternetGateway");
        let gateway = api.found(self.has.gateways.get(id), "InvalidInternetGatewayID.NotFound")?;
        let message = format!("The internetGateway '{id}' has dependencies and cannot be deleted.");
        api.in_use_if(gateway.attached_to.is_some(), HELD, &message)?;
        self.has.gateways.remove(id);
        Ok(())
    }

    pub fn delete_endpoint(&mut self, id: &str) -> CloudResult<()> {
        let standing = self.has.endpoints.get_mut(id).filter(|it| it.state != "deleted");
        Api("ec2:DeleteVpcEndpoints").found(standing, "InvalidVpcEndpoint.NotFound")?.state = "deleting".into();
        let id = id.to_owned();
        self.after(seconds(70), move |account| {
            account.has.interfaces.retain(|_, it| !it.description.ends_with(&id));
            account.has.endpoints.entry(id).and_modify(|it| it.state = "deleted".into());
        });
        Ok(())
    }

    pub fn terminate_instance(&mut self, id: &str) -> CloudResult<()> {
        let api = Api("ec2:TerminateInstances");
        let instance = api.found(self.has.instances.get(id), "InvalidInstanceID.NotFound")?;
        let is_barred = instance.operator.is_some() || self.has.protected.contains(id);
        api.refuse_if(is_barred, "OperationNotPermitted", "the instance may not be terminated")?;
        self.shut_down(id);
        Ok(())
    }

    /// Ends an instance as the service that owns it would, whatever protects it from users.
    pub fn shut_down(&mut self, id: &str) {
        let Some(instance) = self.has.instances.get_mut(id).filter(|it| it.is_alive()) else { return };
        instance.state = "shutting-down".into();
        let id = id.to_owned();
        self.after(seconds(45), move |account| account.finish_instance(&id));
    }

    pub(crate) fn finish_instance(&mut self, id: &str) {
        let has = &mut self.has;
        has.instances.entry(id.into()).and_modify(|it| (it.state, it.vpc) = ("terminated".into(), None));
        has.terminated_at.insert(id.into(), self.now);
        let its: Vec<_> = has.interfaces.values().filter(|it| it.instance() == Some(id)).cloned().collect();
        let is_its = |target: &str| {
            target == id || its.iter().flat_map(|it| &it.addresses).any(|range| range.addr().to_string() == target)
        };
        for target in has.targets.values_mut().flatten().filter(|target| is_its(&target.id)) {
            target.healthy = false;
        }
        for mut interface in its {
            self.has.interfaces.remove(&interface.id);
            if self.has.outlive_instance.contains(&interface.id) {
                self.note("EC2", format!("node {id} is terminated, and its interface {} is left behind", interface.id));
                set_free(&mut interface);
                self.has.interfaces.insert(interface.id.clone(), interface);
            }
        }
    }

    /// The four calls whose refusal is a trigger. CloudFormation's own are left off the bus, where nothing reads them.
    fn call_on_network(
        &mut self,
        api: Api,
        caller: Caller,
        (key, id): (&str, &str),
        call: impl FnOnce(&mut Self, Api) -> CloudResult<()>,
    ) -> CloudResult<()> {
        let answer = call(self, api);
        if caller == Caller::CloudFormation {
            return answer;
        }
        self.trail(caller, api.0, json!({key: id}), answer.map(|()| Value::Null))
    }
}

fn set_free(interface: &mut Interface) {
    (interface.status, interface.attachment) = ("available".into(), None);
}
