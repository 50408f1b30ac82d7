//! Whether a failed deletion deserves another try. What that would delete is the gate's to check.

use super::RuleContext;
use crate::Time;
use crate::memory::Memory;
use crate::model::resource_type::{NODEGROUP, STACK};
use crate::model::*;
use crate::plan::objection::{Judged, stop_if};
use crate::plan::reasons::KeepReason;
use crate::plan::scope::Scope;
use crate::text::shorten;
use crate::tree::{Tree, is_left_behind};

pub const MAX_RETRIES: u32 = 3;

impl RuleContext<'_> {
    pub fn has_retries_left(&self) -> Judged {
        let times = self.input.memory.retries;
        stop_if(times >= MAX_RETRIES, KeepReason::RetriesSpent { times, last: last_failure(self.scope) })
    }

    /// A retry would only repeat a failure whose cause the janitor cannot see.
    pub fn failure_is_understood(&self, resource: &StackResource) -> Judged {
        stop_if(resource.has_failed() && !resource.is_understood(), KeepReason::FailedOtherwise(gist(&resource.reason)))
    }

    /// A cluster or nodegroup that still works is deleted by a retry only if the janitor saw what held it up.
    /// Otherwise the failure may have been somebody's way of saying no.
    pub fn was_held_up(&self, tree: &Tree<'_>, stack: &Stack, resource: &StackResource, memory: &Memory) -> Judged {
        let living = match NodegroupId::parse(&resource.id).filter(|_| resource.kind == NODEGROUP) {
            Some(id) => {
                self.inventory.subjects.nodegroup.get(&id)?.as_ref().map(|it| (&it.status, it.created_at, &it.tags))
            }
            None if resource.is_cluster() => {
                self.inventory.cluster(&resource.id)?.map(|it| (&it.status, it.created_at, &it.tags))
            }
            None => None,
        };
        let Some((status, created_at, tags)) = living else { return Ok(()) };
        let is_anothers = tags.get("aws:cloudformation:stack-id").is_some_and(|id| id != stack.id);
        let outcome = stop_if(is_anothers, KeepReason::Recreated)
            .and_then(|()| is_explained(tree, resource, status, created_at, memory));
        outcome.or_else(|objection| stop_if(!is_left_behind(self.inventory, stack, resource)?, objection))
    }
}

fn is_explained(
    tree: &Tree<'_>,
    resource: &StackResource,
    status: &str,
    created_at: Option<Time>,
    memory: &Memory,
) -> Judged<()> {
    let began = tree.root().deletion_began.or(resource.changed_at);
    stop_if(created_at.zip(began).is_some_and(|(created, began)| created > began), KeepReason::Recreated)?;
    if matches!(status, "DELETING" | "DELETE_FAILED") {
        return Ok(());
    }
    let mut seen = tree.resources().filter(|it| it.has_failed() && memory.blocked.contains(&it.id));
    let its_nodegroup = |it: &StackResource| {
        it.kind == NODEGROUP && NodegroupId::parse(&it.id).is_some_and(|id| id.cluster == resource.id)
    };
    let explained = seen
        .any(|it| !resource.has_failed() || (it.id == resource.id && it.kind == resource.kind) || its_nodegroup(it));
    stop_if(!explained, KeepReason::LiveWithoutBlocker(status.into()))
}

fn last_failure(scope: &Scope<'_>) -> Option<String> {
    let mut resources = scope.tree.iter().flat_map(Tree::resources);
    let failed = resources.find(|it| it.has_failed() && it.kind != STACK);
    let of_stack = failed.map(|it| format!("{}: {}", it.logical_id, gist(&it.reason)));
    of_stack.or_else(|| scope.failed_nodegroup?.issues.first().map(|issue| gist(issue)))
}

/// A failure's message without CloudFormation's wrapping and request ids, which differ on every attempt.
fn gist(reason: &str) -> String {
    let message = reason.strip_prefix("Resource handler returned message: \"").unwrap_or(reason);
    let end = [" (Service:", " (Status Code:", "\" (RequestToken:"].iter().filter_map(|mark| message.find(mark)).min();
    shorten(message[..end.unwrap_or(message.len())].trim(), 200)
}
