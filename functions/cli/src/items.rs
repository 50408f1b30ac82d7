//! Lists and counts of things, for where a report's chain would be too much.

use itertools::Itertools;
use janitor_core::plan::{Kind, NextStep};
use janitor_core::report::{Item, Layout, Status};
use janitor_core::text::{count, plain};

use crate::output::paragraph;

const MARGIN: &str = "           ";

/// `300 interfaces, 1 security group`.
pub fn tally<'a>(items: impl IntoIterator<Item = &'a Item>) -> String {
    let counts = items.into_iter().counts_by(|item| item.kind);
    counts.into_iter().sorted().map(|(kind, n)| count(n, noun(kind), &format!("{}s", noun(kind)))).join(", ")
}

fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Instance => "instance",
        Kind::LoadBalancer => "load balancer",
        Kind::Endpoint => "endpoint",
        Kind::TargetGroup => "target group",
        Kind::Interface => "interface",
        Kind::Rule => "rule",
        Kind::SecurityGroup => "security group",
        Kind::PolicyAttachment => "policy attachment",
        Kind::ProfileMembership => "profile membership",
        Kind::Role => "role",
        Kind::Nodegroup => "nodegroup",
        Kind::Cluster => "cluster",
        Kind::Stack => "stack",
        Kind::Other => "other thing",
    }
}

/// One entry for all things that are alike, under the label of their status.
pub fn list<'a>(items: impl IntoIterator<Item = &'a Item>, layout: Layout) -> String {
    let key = |item: &'a Item| (item.status, &item.what, &item.reason, &item.restore);
    let items = items.into_iter().collect_vec();
    let mut groups = items.iter().copied().into_group_map_by(|item| key(item));
    items.iter().filter_map(|item| groups.remove(&key(item))).map(|group| entry(&group, layout)).collect()
}

fn entry(group: &[&Item], layout: Layout) -> String {
    let Item { id, what, reason, status, next, restore, follows, .. } = group[0];
    let lead = format!("  {}{}", (layout.paint)(*status, status.label()), &MARGIN[2 + status.label().len()..]);
    let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
    let mut text = match group.len() {
        1 => paragraph(&lead, &format!("{id}  {what}{reason}"), layout),
        n => {
            paragraph(&lead, &format!("{n} x {what}{reason}"), layout) + &paragraph(MARGIN, &ids(group, layout), layout)
        }
    };
    if let Some(command) = restore {
        text += &step(MARGIN, &NextStep { advice: "To restore it".into(), command: Some(command.clone()) }, layout);
    }
    if let Some(next) = next.as_ref().filter(|_| *status == Status::Kept && !follows) {
        text += &step(MARGIN, next, layout);
    }
    text
}

fn ids(items: &[&Item], layout: Layout) -> String {
    let shown = items.iter().take(layout.most_ids).map(|item| &item.id).join(" ");
    match items.len().saturating_sub(layout.most_ids) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// The command is never wrapped, so that it can be pasted.
pub fn step(margin: &str, step: &NextStep, layout: Layout) -> String {
    match &step.command {
        Some(command) => {
            paragraph(margin, &format!("{}:", step.advice), layout) + &format!("{margin}  {}\n", plain(command))
        }
        None => paragraph(margin, &format!("{}.", step.advice), layout),
    }
}
