//! The few facts that only a stack's template holds.

use janitor_core::model::{Declaration, Template};
use serde_yaml_ng::Value;

/// JSON is YAML too. A template that cannot be read shows nothing, and so retains nothing.
pub(crate) fn read(body: &str) -> Template {
    let template: Value = serde_yaml_ng::from_str(body).unwrap_or_default();
    let declared = template["Resources"].as_mapping().into_iter().flatten().filter_map(|(logical_id, resource)| {
        // A policy that is computed, by `!If` for instance, may come out as Delete.
        let policy = match &resource["DeletionPolicy"] {
            Value::String(policy) => policy.as_str(),
            _ => "",
        };
        let has = |property: &str| !resource["Properties"][property].is_null();
        let retained = ["Retain", "RetainExceptOnCreate"].contains(&policy);
        Some((
            logical_id.as_str()?.to_owned(),
            Declaration { retained, in_vpc: has("VpcConfig"), lists_roles: has("Roles") },
        ))
    });
    declared.collect()
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn only_a_plain_retain_policy_retains() {
        let template = read(
            "Resources:
               Kept: {Type: T, DeletionPolicy: Retain, Properties: {Name: !Sub '${A}-b'}}
               KeptLater: {Type: T, DeletionPolicy: RetainExceptOnCreate}
               Replaced: {Type: T, UpdateReplacePolicy: Retain}
               Saved: {Type: T, DeletionPolicy: Snapshot}
               Chosen: {Type: T, DeletionPolicy: !If [Prod, Retain, Delete]}
               Named: {Type: T, DeletionPolicy: !Ref Retain}",
        );
        let retained: Vec<_> = template.iter().filter(|(_, it)| it.retained).map(|(id, _)| id).collect();
        assert_eq!((template.len(), retained), (6, vec![&"Kept".to_owned(), &"KeptLater".to_owned()]));
    }

    #[test]
    fn json_is_read_with_its_properties() {
        let template = read(
            "{\n\t\"Resources\": {\"F\": {\"Properties\": {\"VpcConfig\": {}}}, \"P\": {\"Properties\": {\"Roles\": []}}}}",
        );
        assert!(template["F"].in_vpc && !template["F"].lists_roles && template["P"].lists_roles);
    }

    #[test]
    fn what_is_no_template_shows_nothing() {
        assert!(["", "{", "[1]", "Resources: 3"].map(read).iter().all(|it| it.is_empty()));
    }
}
