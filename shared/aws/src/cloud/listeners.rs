//! A load balancer's listeners and their rules, as its record has them. Each field has the name that ELB gives it.

use aws_sdk_elasticloadbalancingv2::types::{self, Action, Rule, RuleCondition, RuleTransform};
use janitor_core::model::Listener;
use serde_json::{Value, json};

use crate::convert::word;

/// A JSON object of these fields of a struct.
macro_rules! fields {
    ($source:ident: $($name:ident),+) => { json!({ $(stringify!($name): $source.$name),+ }) };
}

pub(super) fn listener(it: types::Listener) -> Listener {
    let actions = it.default_actions.unwrap_or_default();
    let forwards_to = |action: &Action| action.target_group_arn.clone().unwrap_or(word(action.r#type.clone()));
    Listener {
        arn: it.listener_arn,
        protocol: word(it.protocol),
        port: it.port.unwrap_or_default(),
        forwards_to: actions.iter().map(forwards_to).collect(),
        certificates: it.certificates.into_iter().flatten().filter_map(|it| it.certificate_arn).collect(),
        settings: without_nulls(json!({
            "ssl_policy": it.ssl_policy,
            "alpn_policy": it.alpn_policy,
            "mutual_authentication": it.mutual_authentication.map(|it| fields!(it: mode, trust_store_arn)),
            "default_actions": each(Some(actions), action),
        })),
    }
}

pub(super) fn rule(it: Rule) -> Value {
    without_nulls(json!({
        "priority": it.priority,
        "conditions": each(it.conditions, condition),
        "transforms": each(it.transforms, transform),
        "actions": each(it.actions, action),
    }))
}

fn condition(it: RuleCondition) -> Value {
    json!({
        "field": it.field,
        "values": it.values,
        "regex_values": it.regex_values,
        "host_header": it.host_header_config.map(|it| fields!(it: values, regex_values)),
        "path_pattern": it.path_pattern_config.map(|it| fields!(it: values, regex_values)),
        "http_header": it.http_header_config.map(|it| fields!(it: http_header_name, values, regex_values)),
        "http_request_method": it.http_request_method_config.map(|it| fields!(it: values)),
        "query_string": it.query_string_config.map(|it| each(it.values, |pair| fields!(pair: key, value))),
        "source_ip": it.source_ip_config.map(|it| fields!(it: values)),
    })
}

fn transform(it: RuleTransform) -> Value {
    let rewrites =
        it.host_header_rewrite_config.and_then(|it| it.rewrites).or(it.url_rewrite_config.and_then(|it| it.rewrites));
    json!({"type": word(it.r#type), "rewrites": each(rewrites, |it| fields!(it: regex, replace))})
}

/// ELB never gives out an OIDC client's secret, so no record has it.
fn action(it: Action) -> Value {
    json!({
        "type": word(it.r#type),
        "order": it.order,
        "target_group_arn": it.target_group_arn,
        "forward": it.forward_config.map(|config| json!({
            "target_groups": each(config.target_groups, |it| fields!(it: target_group_arn, weight)),
            "stickiness": config.target_group_stickiness_config.map(|it| fields!(it: enabled, duration_seconds)),
        })),
        "redirect": it.redirect_config.map(|config| {
            let mut redirect = fields!(config: protocol, port, host, path, query);
            redirect["status_code"] = word(config.status_code).into();
            redirect
        }),
        "fixed_response": it.fixed_response_config.map(|it| fields!(it: status_code, content_type, message_body)),
        "authenticate_oidc": it.authenticate_oidc_config.map(|it| {
            fields!(it: issuer, authorization_endpoint, token_endpoint, user_info_endpoint, client_id, scope, session_cookie_name, session_timeout)
        }),
        "authenticate_cognito": it.authenticate_cognito_config.map(|it| {
            fields!(it: user_pool_arn, user_pool_client_id, user_pool_domain, scope, session_cookie_name, session_timeout)
        }),
        "jwt_validation": it.jwt_validation_config.map(|it| fields!(it: jwks_endpoint, issuer)),
    })
}

fn each<T>(list: Option<Vec<T>>, convert: impl Fn(T) -> Value) -> Value {
    list.filter(|list| !list.is_empty()).map_or(Value::Null, |list| list.into_iter().map(convert).collect())
}

pub(super) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name, without_nulls(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        plain => plain,
    }
}
