//! Reads the triggers. AWS may leave out any field, so each is optional, and unknown ones are ignored.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::request;
use crate::Time;
use crate::dispatch::{Cause, TriggerCall};
use crate::model::ClusterRecord;
use crate::model::*;
use crate::recognise::{blames_capabilities, blames_fargate_profiles};
use crate::target::Target;
use crate::text::shorten;

/// Whose events count.
#[derive(Clone, Debug)]
pub struct Coverage {
    pub account: String,
    /// The home region too.
    pub regions: BTreeSet<String>,
    /// The name of the role whose calls are the janitor's own.
    pub own_role: String,
}

/// An EventBridge event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    pub id: String,
    pub source: String,
    pub detail_type: String,
    pub account: String,
    pub region: String,
    pub sent_at: Option<Time>,
    pub detail: Value,
}

/// Where an event says to look. It proves nothing: each look reads the account afresh.
pub(super) enum Hint {
    Job(Target, Cause),
    /// Any stack's id, whose root is still to be found.
    Stack(String, Cause),
    Request,
    Patrol,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct StackChange {
    stack_id: Option<String>,
    resource_type: Option<String>,
    status_details: Option<StatusDetails>,
}

#[derive(Deserialize)]
struct StatusDetails {
    status: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiCall {
    event_name: Option<String>,
    error_code: Option<String>,
    error_message: Option<String>,
    user_identity: Value,
    request_parameters: Value,
    response_elements: Value,
}

impl Envelope {
    /// The error is why the event is ignored.
    pub(super) fn hint(&self, coverage: &Coverage) -> Result<Hint, String> {
        if self.account != coverage.account {
            return Err(format!("account {:?} is not this one", self.account));
        }
        if !coverage.regions.contains(&self.region) {
            return Err(format!("region {:?} is not covered", self.region));
        }
        match (self.source.as_str(), self.detail_type.as_str()) {
            ("aws.cloudformation", "CloudFormation Stack Status Change") => self.stack_change(DELETE_FAILED),
            ("aws.cloudformation", "CloudFormation Resource Status Change") => self.stack_change(DELETE_IN_PROGRESS),
            ("aws.eks" | "aws.ec2", "AWS API Call via CloudTrail") => self.api_call(coverage),
            (request::SOURCE, request::DETAIL_TYPE) if (1..=128).contains(&self.id.len()) => Ok(Hint::Request),
            (request::SOURCE, request::DETAIL_TYPE) => {
                Err("a request needs an event id of at most 128 characters".into())
            }
            ("aws.events", "Scheduled Event") => Ok(Hint::Patrol),
            (source, kind) => Err(format!("{:?} from {:?} is no trigger", shorten(kind, 100), shorten(source, 100))),
        }
    }

    /// When and by whom, if the event is CloudTrail's. A retry's calls have the janitor's name, and it began nothing.
    pub(super) fn call(&self, coverage: &Coverage) -> TriggerCall {
        let caller = self.detail["userIdentity"]["arn"].as_str();
        let by = caller.filter(|arn| Arn::parse(arn).is_some_and(|arn| arn.name() != coverage.own_role));
        TriggerCall { at: time(&self.detail["eventTime"]).or(self.sent_at), by: by.map(|arn| shorten(arn, 200)) }
    }

    fn stack_change(&self, wanted: &str) -> Result<Hint, String> {
        let change =
            StackChange::deserialize(&self.detail).map_err(|error| format!("the detail is malformed: {error}"))?;
        let status = change.status_details.and_then(|it| it.status).unwrap_or_default();
        let id = change.stack_id.ok_or("the detail has no stack-id")?;
        if !Arn::parse(&id).is_some_and(|arn| {
            arn.service == "cloudformation" && arn.region == self.region && arn.account == self.account
        }) {
            return Err(format!("{:?} is not a stack of this account and region", shorten(&id, 300)));
        }
        match change.resource_type.unwrap_or_default().as_str() {
            _ if status != wanted => Err(format!("status {status:?} is no trigger")),
            _ if wanted == DELETE_FAILED => Ok(Hint::Stack(id, Cause::Urgent)),
            kind if resource_type::TRIGGERS.contains(&kind) => Ok(Hint::Stack(id, Cause::DeletionBegan)),
            kind => Err(format!("resource type {kind:?} is no trigger")),
        }
    }

    fn api_call(&self, coverage: &Coverage) -> Result<Hint, String> {
        let call = ApiCall::deserialize(&self.detail).map_err(|error| format!("the detail is malformed: {error}"))?;
        let name = call.event_name.as_deref().unwrap_or_default();
        let invoked_by = call.user_identity["invokedBy"].as_str().unwrap_or_default();
        let caller = call.user_identity["arn"].as_str().and_then(Arn::parse);
        // A cluster that CloudFormation deletes during a retry, with the janitor's rights, still needs its job.
        if invoked_by.is_empty()
            && caller.is_some_and(|arn| arn.resource.starts_with("assumed-role/") && arn.name() == coverage.own_role)
        {
            return Err(format!("{name} was the janitor's own call"));
        }
        let refused = |key: &str, prefix: &str, target: fn(String) -> Target| {
            if call.error_code.as_deref().map(|code| code.trim_start_matches("Client.")) != Some("DependencyViolation")
            {
                return Err(format!("{name} was not refused with DependencyViolation"));
            }
            if invoked_by.starts_with("cloudformation.") || invoked_by.starts_with("eks") {
                return Err(format!("{name} was called by {invoked_by}, whose deletions have their own triggers"));
            }
            let id = call.request_parameters[key]
                .as_str()
                .filter(|id| is_id(prefix, id))
                .ok_or(format!("{name} has no valid {key}"))?;
            Ok(Hint::Job(target(id.into()), Cause::RefusedCall))
        };
        match (self.source.as_str(), name) {
            ("aws.eks", "DeleteCluster")
                if call.error_code.as_deref() == Some("ResourceInUseException")
                    && !invoked_by.starts_with("cloudformation.") =>
            {
                let name = call.request_parameters["name"].as_str().filter(|name| is_cluster_name(name));
                let name = name.ok_or("DeleteCluster names no cluster")?.into();
                // Some services put their message in the response.
                let message = call.error_message.as_deref().or(call.response_elements["message"].as_str());
                let has_capabilities = message.is_some_and(blames_capabilities);
                let has_fargate_profiles = message.is_some_and(blames_fargate_profiles);
                Ok(Hint::Job(
                    Target::RefusedCluster { name, has_capabilities, has_fargate_profiles },
                    Cause::RefusedCall,
                ))
            }
            ("aws.eks", _) if call.error_code.is_some() => Err(format!("{name} failed, so nothing is being deleted")),
            ("aws.eks", "DeleteCluster") => call
                .deleted_cluster(self.call(coverage))
                .ok_or("DeleteCluster's response names no cluster and VPC".into()),
            ("aws.eks", "DeleteNodegroup") => {
                call.deleted_nodegroup().ok_or("DeleteNodegroup names no cluster and nodegroup".into())
            }
            ("aws.ec2", "DeleteSecurityGroup") => refused("groupId", "sg", |id| Target::SecurityGroup { id }),
            ("aws.ec2", "DeleteSubnet") => refused("subnetId", "subnet", |id| Target::Subnet { id }),
            ("aws.ec2", "DeleteVpc") => refused("vpcId", "vpc", |id| Target::Vpc { id: id.into() }),
            ("aws.ec2", "DetachInternetGateway") => refused("internetGatewayId", "igw", |id| Target::Gateway { id }),
            _ => Err(format!("the call {:?} is no trigger", shorten(name, 100))),
        }
    }
}

impl ApiCall {
    fn deleted_cluster(&self, call: TriggerCall) -> Option<Hint> {
        let cluster = &self.response_elements["cluster"];
        let name = cluster["name"]
            .as_str()
            .or(self.request_parameters["name"].as_str())
            .filter(|name| is_cluster_name(name))?;
        let vpc = cluster["resourcesVpcConfig"]["vpcId"].as_str().filter(|id| is_id("vpc", id))?;
        let tags: Tags = cluster["tags"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key, value.as_str().unwrap_or_default()))
            .collect();
        let stack = tags.get("aws:cloudformation:stack-id").filter(|id| Arn::parse(id).is_some()).map(str::to_owned);
        let record = ClusterRecord {
            name: name.into(),
            vpc: vpc.into(),
            created_at: time(&cluster["createdAt"]),
            stack: stack.map(Into::into),
            keep: tags.say_keep(),
            // CloudTrail may leave the tags out, so their lack does not show that the keep tag was lifted.
            tags_read_at: call.at.filter(|_| tags.say_keep()),
            ending_at: call.at,
            deleted_by: call.by,
            ..ClusterRecord::default()
        };
        Some(Hint::Job(Target::DeletedCluster(record), Cause::Urgent))
    }

    /// Which key of the request holds the cluster is not known for sure, so all are tried.
    fn deleted_nodegroup(&self) -> Option<Hint> {
        let (request, nodegroup) = (&self.request_parameters, &self.response_elements["nodegroup"]);
        let cluster = [&nodegroup["clusterName"], &request["clusterName"], &request["name"]]
            .into_iter()
            .find_map(Value::as_str)?;
        let name = [&nodegroup["nodegroupName"], &request["nodegroupName"]].into_iter().find_map(Value::as_str)?;
        let id = NodegroupId::parse(&format!("{cluster}/{name}")).filter(|id| is_cluster_name(&id.name))?;
        Some(Hint::Job(Target::Nodegroup { id, created_at: time(&nodegroup["createdAt"]) }, Cause::DeletionBegan))
    }
}

/// Seconds since 1970, as CloudTrail is known to write them, or RFC 3339.
fn time(value: &Value) -> Option<Time> {
    match value.as_f64() {
        Some(seconds) => Time::from_timestamp_millis((seconds * 1000.0) as i64),
        None => value.as_str()?.parse().ok(),
    }
}
