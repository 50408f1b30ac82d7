//! A root stack with its nested stacks, and the vetoes that it carries.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::inventory::{Inventory, Known};
use crate::model::{
    DELETE_COMPLETE, DELETE_FAILED, DELETE_IN_PROGRESS, DELETE_SKIPPED, Stack, StackResource, resource_type,
};
use crate::plan::{Refusal, Thing};
use crate::settings::Settings;

pub struct Tree<'a> {
    /// The root first, then each nested stack that is neither deleted nor retained.
    pub stacks: Vec<(&'a Stack, &'a [StackResource])>,
    remaining_ids: BTreeSet<&'a str>,
}

impl<'a> Tree<'a> {
    pub fn read(inventory: &'a Inventory, root: &'a Stack) -> Known<Self> {
        let mut stacks = vec![(root, inventory.subjects.stack_resources.get(&root.id)?.as_slice())];
        let mut next = 0;
        while let Some(&(_, resources)) = stacks.get(next) {
            next += 1;
            for nested in nested_stacks(resources).filter(|it| it.remains()) {
                if let Some(stack) = inventory.subjects.stack.get(&nested.id)?
                    && stacks.iter().all(|(known, _)| known.id != stack.id)
                {
                    stacks.push((stack, inventory.subjects.stack_resources.get(&stack.id)?));
                }
            }
        }
        let resources = stacks.iter().flat_map(|(_, resources)| *resources);
        let remaining_ids = resources.filter(|it| it.remains()).map(|it| it.id.as_str()).collect();
        Ok(Self { stacks, remaining_ids })
    }

    pub fn root(&self) -> &'a Stack {
        self.stacks[0].0
    }

    pub fn resources(&self) -> impl Iterator<Item = &'a StackResource> {
        self.stacks.iter().flat_map(|(_, resources)| *resources)
    }

    pub fn remaining(&self, kind: &str) -> impl Iterator<Item = &'a StackResource> {
        self.resources().filter(move |it| it.remains() && it.kind == kind)
    }

    /// Whether CloudFormation is still to delete this EC2 resource, which makes it no blocker.
    pub fn will_delete(&self, id: &str) -> bool {
        self.remaining_ids.contains(id)
    }

    /// The same for what is known by name, where a role and a cluster could be namesakes.
    pub fn will_delete_named(&self, kind: &str, name: &str) -> bool {
        self.will_delete(name) && self.remaining(kind).any(|it| it.id == name)
    }

    pub fn retains(&self, id: &str) -> bool {
        self.resources().any(|it| it.id == id && it.status == DELETE_SKIPPED)
    }

    /// The clusters that this stack has deleted or begun to, also inside nested stacks that are gone.
    pub fn deleted_clusters(&self, inventory: &'a Inventory) -> Known<BTreeSet<&'a str>> {
        let (mut names, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let mut listings: Vec<&[StackResource]> = self.stacks.iter().map(|(_, resources)| *resources).collect();
        while let Some(resources) = listings.pop() {
            let clusters = resources
                .iter()
                .filter(|it| [resource_type::CLUSTER, resource_type::CDK_CLUSTER].contains(&it.kind.as_str()));
            names.extend(clusters.filter(|it| it.status == DELETE_COMPLETE || it.is_begun()).map(|it| it.id.as_str()));
            for nested in nested_stacks(resources).filter(|it| it.status == DELETE_COMPLETE && seen.insert(&it.id)) {
                listings.push(inventory.subjects.stack_resources.get(&nested.id)?);
            }
        }
        Ok(names)
    }

    /// For a root that has failed: whether some other read is still from before that.
    pub(super) fn lags_behind_failure(&self) -> bool {
        self.stacks.iter().any(|(stack, resources)| {
            // "The following resource(s) failed to delete: [A, B]. "
            let named = stack.reason.split(['[', ']']).nth(1).unwrap_or_default();
            let lags = |id: &str| resources.iter().any(|it| it.logical_id == id && !it.has_failed());
            stack.status == DELETE_IN_PROGRESS || (stack.status == DELETE_FAILED && named.split(", ").any(lags))
        })
    }

    /// The stack that says stop, and how.
    pub(in crate::plan) fn veto(&self, settings: &Settings) -> Option<(Thing, Refusal)> {
        let (root, pattern) = (self.root(), &settings.stack_name_pattern);
        if let Some((stack, _)) = self.stacks.iter().find(|(stack, _)| stack.tags.say_keep()) {
            return Some((Thing::stack(&stack.name), Refusal::KeepTag));
        }
        let forbidden = self.resources().find(|it| it.has_failed() && speaks_of_authorisation(&it.reason));
        let refusal = if root.protected {
            Refusal::Protected
        } else if !WildMatch::new(pattern).matches(&root.name) {
            Refusal::OutsidePattern { parameter: "StackNamePattern", pattern: pattern.clone() }
        } else if let Some(resource) = forbidden {
            Refusal::NotAuthorised { resource: resource.logical_id.clone() }
        } else if root.is_being_deleted() && speaks_of_authorisation(&root.reason) {
            Refusal::NotAuthorised { resource: "it".into() }
        } else {
            return None;
        };
        Some((Thing::stack(&root.name), refusal))
    }
}

fn nested_stacks(resources: &[StackResource]) -> impl Iterator<Item = &StackResource> {
    resources.iter().filter(|it| it.kind == resource_type::STACK && !it.id.is_empty())
}

/// Errs towards yes: reason text can only ever stop an action.
pub(in crate::plan) fn speaks_of_authorisation(reason: &str) -> bool {
    const SIGNS: [&str; 13] = [
        "notauthori",
        "unauthori",
        "accessdenied",
        "accessisdenied",
        "permissiondenied",
        "explicitdeny",
        "authfailure",
        "forbidden",
        "nothavepermission",
        "statuscode:403",
        "statuscode:401",
        "cannotbeassumed",
        "invalidcredentials",
    ];
    let squeezed = reason.to_lowercase().replace(' ', "");
    SIGNS.iter().any(|sign| squeezed.contains(sign))
}
