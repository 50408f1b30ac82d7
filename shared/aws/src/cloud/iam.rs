//! IAM's reads.

use std::convert::identity;

use aws_sdk_iam::types as sdk;
use janitor_core::error::CloudResult;
use janitor_core::model::{Profile, Role, Tags};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::error::{Classify, gather, required, unless_gone};

pub(super) struct Iam(pub aws_sdk_iam::Client);

impl Iam {
    pub async fn role(&self, name: &str) -> CloudResult<Option<Role>> {
        let Some(role) = self.get_role(name).await? else { return Ok(None) };
        let attached = self.0.list_attached_role_policies().role_name(name).into_paginator().items().send();
        let inline = self.0.list_role_policies().role_name(name).into_paginator().items().send();
        let profiles = self.0.list_instance_profiles_for_role().role_name(name).into_paginator().items().send();
        let profile = |it: sdk::InstanceProfile| Profile { name: it.instance_profile_name, arn: it.arn };
        Ok(Some(Role {
            name: name.into(),
            trusts: role.assume_role_policy_document().and_then(trusted).unwrap_or_default(),
            policies: gather("iam:ListAttachedRolePolicies", attached, |it| it.policy_arn.unwrap_or_default()).await?,
            inline_policies: gather("iam:ListRolePolicies", inline, identity).await?,
            profiles: gather("iam:ListInstanceProfilesForRole", profiles, profile).await?,
            tags: tags(role.tags),
        }))
    }

    pub async fn role_tags(&self, name: &str) -> CloudResult<Tags> {
        Ok(tags(self.get_role(name).await?.and_then(|it| it.tags)))
    }

    pub async fn profile_tags(&self, name: &str) -> CloudResult<Tags> {
        Ok(tags(self.get_profile(name).await?.and_then(|it| it.tags)))
    }

    pub async fn profile_arn(&self, name: &str) -> CloudResult<Option<String>> {
        Ok(self.get_profile(name).await?.map(|it| it.arn))
    }

    async fn get_profile(&self, name: &str) -> CloudResult<Option<sdk::InstanceProfile>> {
        let action = "iam:GetInstanceProfile";
        let reply = unless_gone(self.0.get_instance_profile().instance_profile_name(name).send().await.during(action))?;
        reply.map(|it| required(action, it.instance_profile)).transpose()
    }

    async fn get_role(&self, name: &str) -> CloudResult<Option<sdk::Role>> {
        let action = "iam:GetRole";
        let reply = unless_gone(self.0.get_role().role_name(name).send().await.during(action))?;
        reply.map(|it| required(action, it.role)).transpose()
    }
}

pub(super) fn tags(list: Option<Vec<sdk::Tag>>) -> Tags {
    crate::convert::tags(list, |tag| (Some(tag.key), Some(tag.value)))
}

/// Everyone whom a URL-encoded trust policy allows. Conditions and denials only narrow that, so they are not read.
fn trusted(document: &str) -> Option<Vec<String>> {
    let policy: Value = serde_json::from_slice(&percent_decode_str(document).collect::<Vec<_>>()).ok()?;
    let mut principals = Vec::new();
    for statement in one_or_many(&policy["Statement"]).iter().filter(|it| it["Effect"] != "Deny") {
        let named = match statement.get("Principal")? {
            Value::Object(by_kind) => by_kind.values().flat_map(one_or_many).collect(),
            anyone => vec![anyone],
        };
        for principal in named {
            principals.push(principal.as_str()?.to_owned());
        }
    }
    Some(principals)
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::trusted;

    #[test]
    fn every_form_of_principal_is_seen() {
        let allow = |principal| format!(r#"{{"Statement":[{{"Effect":"Allow","Principal":{principal}}}]}}"#);
        assert_eq!(trusted(&allow(r#""*""#)).unwrap(), ["*"]);
        assert_eq!(trusted(&allow(r#"{"AWS":"a","Service":["b","c"]}"#)).unwrap(), ["a", "b", "c"]);
        assert_eq!(trusted("%7B%22Statement%22:%7B%22Principal%22:%7B%22Service%22:%22b%22%7D%7D%7D").unwrap(), ["b"]);
    }

    #[test]
    fn a_policy_that_is_not_understood_names_nobody() {
        assert_eq!(trusted(r#"{"Statement":[{"Effect":"Allow","NotPrincipal":{"AWS":"a"}}]}"#), None);
        assert_eq!(trusted("{"), None);
        assert_eq!(trusted("{}"), None);
    }
}
