//! Answers many look-ups at once from a listing of the whole region, so that calls do not grow with its clusters.
//!
//! A listing may lag behind a look-up, so nothing that is read in this way is ever acted on.

use itertools::Itertools;

use crate::inventory::{Inventory, Known, Table, Unknown};
use crate::model::{DELETE_COMPLETE, VpcId, VpcIdBuf};
use crate::tree::resources_of_any;

/// Up to this many questions of one kind are put to AWS one by one.
const FEW: usize = 10;

/// Returns whether it answered anything.
pub(crate) fn answer_from_listings(inventory: &mut Inventory) -> bool {
    let (candidates, owners) = (&mut inventory.candidates, &mut inventory.owners);
    let by_vpc = [
        split(&mut candidates.classic_balancers_in, |it, vpc| it.vpc == vpc),
        split(&mut candidates.v2_balancers_in, |it, vpc| it.vpc == vpc),
        split(&mut candidates.target_groups_in, |it, vpc| it.vpc == vpc || it.vpc.is_empty()),
        split(&mut owners.instances_in, |it, vpc| it.vpc.as_deref() == Some(vpc)),
    ];
    let unlisted = owners.cluster.wanted_count() > FEW
        && answer(&mut owners.cluster, &owners.cluster_names.get(&()), |names, name| {
            (!names.contains(name)).then_some(None)
        });
    by_vpc.contains(&true) | unlisted | answer_for_stacks(inventory)
}

fn split<T: Clone>(table: &mut Table<Option<VpcIdBuf>, Vec<T>>, is_in: impl Fn(&T, &VpcId) -> bool) -> bool {
    if table.wanted_count() <= FEW {
        return false;
    }
    let all = table.get(&None).cloned();
    let has_answered = answer(table, &all, |all, vpc| {
        vpc.as_deref().map(|vpc| all.iter().filter(|it| is_in(it, vpc)).cloned().collect())
    });
    // The wish for the listing itself was on the same list.
    let _ = table.get(&None);
    has_answered
}

/// Reads every stack's resources, if there are fewer stacks than questions about them.
fn answer_for_stacks(inventory: &mut Inventory) -> bool {
    let questions = inventory.subjects.stack_listing.wanted_count().max(inventory.subjects.stack_owning.wanted_count());
    if questions <= FEW || inventory.subjects.stack_summaries.get(&()).is_ok_and(|stacks| stacks.len() >= questions) {
        return false;
    }
    let members = inventory.subjects.stack_summaries.get(&()).and_then(|stacks| {
        // A standing stack is a better answer than a deleted one.
        let stacks = stacks.iter().sorted_by_key(|it| it.status == DELETE_COMPLETE);
        let listed = stacks.map(|it| Ok((&it.id, resources_of_any(inventory, &it.id)?))).collect_vec();
        let listed = listed.into_iter().collect::<Known<Vec<_>>>()?.into_iter();
        let members =
            listed.flat_map(|(stack, all)| all.iter().map(|it| (it.id.clone(), (stack.clone(), it.kind.clone()))));
        Ok(members.into_group_map())
    });
    let subjects = &mut inventory.subjects;
    let listing = answer(&mut subjects.stack_listing, &members, |members, (region, id)| {
        (*region == inventory.region).then(|| members.get(id).map(|stacks| stacks[0].0.clone()))
    });
    let owning = answer(&mut subjects.stack_owning, &members, |members, (kind, id)| {
        Some(members.get(id).into_iter().flatten().find(|(_, its)| its == kind).map(|(stack, _)| stack.clone()))
    });
    listing || owning
}

/// A question that the listing cannot answer stays on the wish list.
fn answer<K: Ord + Clone, V, L>(
    table: &mut Table<K, V>,
    listing: &Known<L>,
    find: impl Fn(&L, &K) -> Option<V>,
) -> bool {
    if table.wanted_count() <= FEW || matches!(listing, Err(Unknown::Failed(_))) {
        return false;
    }
    let (wanted, mut has_answered) = (table.take_wanted(), false);
    for key in wanted {
        match listing.as_ref().map(|listing| find(listing, &key)) {
            Ok(Some(found)) => {
                table.insert(key, Ok(found));
                has_answered = true;
            }
            Ok(None) => drop(table.get(&key)),
            // It is asked again once the listing is there.
            Err(_) => {}
        }
    }
    has_answered
}
