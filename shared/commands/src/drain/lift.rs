//! Going back after a drain: takes the fence away, and writes out the manifests of what was drained.

use std::collections::BTreeMap;

use janitor_core::report::Outcome;
use janitor_core::text::{Command, NextStep, count};
use serde_json::{Value, json};

use super::connection::{ClusterResult, Connection};
use super::drained::Drained;
use super::fence;
use super::gate::Change;
use super::journal::{DRAIN, DRAINED, Journal, LIFT, family_of_drains};
use super::objects::{POLICY, POLICY_BINDING};
use crate::failure::Failure;

/// The kinds whose manifests are written out. A dead controller's webhook is not among them, because it would only
/// block changes again.
const RESTORED: [&str; 4] = ["Ingress", "Gateway", "Service", "NodePool"];

pub(super) async fn lift(connection: &Connection<'_>) -> Result<Drained, Failure> {
    let (manifests, mut journal) = (drained_since_last_lift(connection)?, Journal::new(connection, LIFT));
    let restore = write_out(connection, &manifests)?;
    let changes = connection.retry_briefly(async || fence_parts(connection).await).await?;
    if !changes.is_empty() {
        for (change, answer) in changes.iter().zip(journal.apply(&changes, &|_| true).await?) {
            answer
                .transpose()
                .map_err(|error| connection.error_of(&format!("delete {}", change.object().kind), error))?;
        }
    }
    let mut lifted = Drained::new(connection);
    lifted.headline = lifted.heading(if changes.is_empty() { "it has no fence" } else { "the fence is lifted" });
    if !changes.is_empty() || restore.is_some() {
        journal.close(Outcome::Resolved, &lifted.headline)?;
    }
    lifted.next = match restore {
        Some(apply) => {
            let advice = format!(
                "The cluster is out of service until its {} back. Argo CD or Flux will now put back their own. For the \
                 rest, reach the cluster",
                count(manifests.len(), "drained object is", "drained objects are")
            );
            let reach = NextStep::new(advice, Some(connection.command_to_reach()));
            vec![reach, NextStep::new("Then apply them", Some(apply))]
        }
        None if changes.is_empty() => Vec::new(),
        None => vec![NextStep::new("This machine has no record of what was drained, so deploy that again", None)],
    };
    for step in &mut lifted.next {
        connection.context.flags.complete_step(step);
    }
    lifted.items = journal.made;
    Ok(lifted)
}

async fn fence_parts(connection: &Connection<'_>) -> ClusterResult<Vec<Change>> {
    let mut changes = Vec::new();
    for kind in [POLICY_BINDING, POLICY] {
        let parts = connection.objects(&kind, None, &|object| object["metadata"]["name"] == fence::NAME).await?;
        changes.extend(parts.into_iter().filter_map(Change::lifting));
    }
    Ok(changes)
}

/// The newest manifest of each object that was drained since the last lifting. Drains of an earlier cluster of the same
/// name are left out.
fn drained_since_last_lift(connection: &Connection<'_>) -> Result<Vec<Value>, Failure> {
    let Connection { context, cluster, .. } = connection;
    let mut runs = context.records.own.runs_of(&family_of_drains(&context.region, &cluster.name))?;
    runs.sort_by_key(|(job, _)| (job.updated_at, job.key.member == LIFT));
    let first = runs.iter().rposition(|(job, _)| job.key.member == LIFT && !job.open).map_or(0, |lift| lift + 1);
    let drains =
        runs.drain(first..).filter(|(job, _)| job.key.member == DRAIN && Some(job.updated_at) >= cluster.created_at);
    let mut newest = BTreeMap::new();
    for entry in drains.flat_map(|(_, pages)| pages).flat_map(|page| page.entries) {
        if entry.item.code == DRAINED && entry.result.may_have_changed() && RESTORED.contains(&&*entry.item.what) {
            newest.insert((entry.item.what, entry.item.id), entry.definition);
        }
    }
    Ok(newest.into_values().collect())
}

/// Writes the manifests to a file, and returns the command that applies them. `None` if there are none.
fn write_out(connection: &Connection<'_>, manifests: &[Value]) -> Result<Option<Command>, Failure> {
    if manifests.is_empty() {
        return Ok(None);
    }
    let Connection { context, cluster, .. } = connection;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
    let file = context.records.own.write_manifests(&cluster.name, &format!("{list:#}\n"))?;
    Ok(Some(Command::new("kubectl apply").flag("context", &connection.kubectl_context()).flag("filename", &file)))
}
