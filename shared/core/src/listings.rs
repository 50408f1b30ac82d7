//! For a survey only: answers many look-ups at once from a listing of the whole region.
//!
//! A listing may lag behind a look-up, and cannot show every stack that shields a cluster. So nothing that is read in
//! this way is ever acted on.

use std::collections::HashMap;

use crate::inventory::{Inventory, Known, Table, Unknown};
use crate::model::{ROLLBACK_FAILED, StackResource};

/// Up to this many questions of one kind are put to AWS one by one, which is exact.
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
    let names = owners.cluster_names.get(&());
    let unlisted = answer(&mut owners.cluster, &names, |names, name| (!names.contains(name)).then_some(None));
    by_vpc.contains(&true) | unlisted | answer_for_stacks(inventory)
}

fn split<T: Clone>(table: &mut Table<Option<String>, Vec<T>>, is_in: impl Fn(&T, &str) -> bool) -> bool {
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

/// Only the stacks that have the keep tag, or are going, are searched. Those are the usual vetoes.
fn answer_for_stacks(inventory: &mut Inventory) -> bool {
    let subjects = &mut inventory.subjects;
    if subjects.stack_listing.wanted_count().max(subjects.stack_owning.wanted_count()) <= FEW {
        return false;
    }
    let (stacks, resources) = (&subjects.all_stacks, &subjects.stack_resources);
    let members = stacks.get(&()).and_then(|stacks| {
        let suspects =
            stacks.iter().filter(|it| it.tags.say_keep() || it.is_being_deleted() || it.status == ROLLBACK_FAILED);
        let listed: Vec<_> = suspects.map(|stack| Ok((&stack.id, resources.get(&stack.id)?))).collect();
        let listed = listed.into_iter().collect::<Known<Vec<_>>>()?.into_iter();
        let members = listed.flat_map(|(stack, all)| all.iter().map(move |it| (it.id.as_str(), (stack, it))));
        Ok(members.collect::<HashMap<&str, (&String, &StackResource)>>())
    });
    let listing = answer(&mut subjects.stack_listing, &members, |members, (region, id)| {
        (*region == inventory.region).then(|| members.get(id.as_str()).map(|(stack, _)| (*stack).clone()))
    });
    let owning = answer(&mut subjects.stack_owning, &members, |members, (kind, id)| {
        Some(members.get(id.as_str()).filter(|(_, it)| it.kind == *kind).map(|(stack, _)| (*stack).clone()))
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
