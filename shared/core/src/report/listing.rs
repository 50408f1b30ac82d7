//! Items as lines of text, grouped the same way in a notice and in the command's lists.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::item::{Item, Status};
use crate::prices::Usd;
use crate::text::{NextStep, count, inline, plain};

/// The width of the longest status label.
const LABEL_WIDTH: usize = 8;
/// Up to this many things that differ only in their node are given a line each.
const FEW: usize = 3;

/// How text is laid out.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The width to which prose is wrapped. Commands and ids are never wrapped, so that they can be pasted.
    pub width: usize,
    /// The most ids that are listed for things with the same verdict.
    pub most_ids: usize,
    /// Colours a status label.
    pub paint: fn(Status, &str) -> String,
}

impl Layout {
    pub const NOTICE: Self = Self { width: 100, most_ids: usize::MAX, paint: |_, label| label.to_owned() };

    /// Whether nothing is left out, as in a notice or with `--verbose`.
    pub fn is_verbose(self) -> bool {
        self.most_ids == usize::MAX
    }
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Self::Removed => "removed",
            Self::Detached => "detached",
            Self::Retried => "retried",
            Self::Changed => "changed",
            Self::WouldRemove => "remove",
            Self::Waiting => "wait",
            Self::Kept => "KEPT",
        }
    }
}

/// Wraps text into lines. The first starts with `lead`, and the others are indented to match. Ids are never broken.
pub fn paragraph(lead: &str, text: &str, layout: Layout) -> String {
    let margin = " ".repeat(textwrap::core::display_width(lead));
    let options = textwrap::Options::new(layout.width)
        .initial_indent(lead)
        .subsequent_indent(&margin)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&plain(text), options) + "\n"
}

/// Writes a step. Its command is never wrapped, so that it can be pasted.
pub fn render_step(margin: &str, step: &NextStep, layout: Layout) -> String {
    match &step.command {
        Some(command) => {
            paragraph(margin, &format!("{}:", inline(&step.advice)), layout)
                + &format!("{margin}  {}\n", plain(command))
        }
        None => paragraph(margin, &format!("{}.", inline(&step.advice)), layout),
    }
}

/// Lists items without their chains, with one entry for all the items that are alike.
pub fn list_items<'a>(items: impl IntoIterator<Item = &'a Item>, layout: Layout) -> String {
    let mut items = items.into_iter().collect_vec();
    let mut lister = Lister::new(items.iter().copied(), layout, false);
    items.retain(|item| !lister.is_folded(item));
    alike(items).iter().map(|group| lister.entry(group, 2)).collect()
}

/// Counts items by kind, as in `300 ENIs, 1 security group`.
pub fn tally<'a>(items: impl IntoIterator<Item = &'a Item>) -> String {
    let counts = items.into_iter().counts_by(|item| item.kind).into_iter().sorted();
    counts.map(|(kind, n)| count(n, &kind.noun(), &format!("{}s", kind.noun()))).join(", ")
}

/// Writes the entries of a list, and prints each next step only once.
pub(super) struct Lister<'a> {
    layout: Layout,
    /// The job has stopped waiting, so things that it waited for get their next step too.
    has_given_up: bool,
    said: HashSet<(&'a str, Option<&'a str>)>,
    /// The items that are kept only because of another in the list, by the id of that other.
    followers: HashMap<&'a str, Vec<&'a Item>>,
}

impl<'a> Lister<'a> {
    pub fn new(items: impl Iterator<Item = &'a Item> + Clone, layout: Layout, has_given_up: bool) -> Self {
        let kept: HashSet<_> = items.clone().filter(|it| it.status == Status::Kept).map(|it| &it.id).collect();
        let followers = items.filter_map(|item| Some((kept.get(item.kept_for.as_ref()?)?.as_str(), item)));
        Self { layout, has_given_up, said: HashSet::new(), followers: followers.into_group_map() }
    }

    /// Whether the item is listed in another item's entry, and so needs none of its own.
    pub fn is_folded(&self, item: &Item) -> bool {
        item.kept_for.as_deref().is_some_and(|id| self.followers.contains_key(id))
    }

    /// Writes one entry. `group` is one of the groups that [`alike`] returns.
    pub fn entry(&mut self, group: &[&'a Item], indent: usize) -> String {
        let (first, layout) = (group[0], self.layout);
        let (status, label) = (first.status, first.status.label());
        let lead =
            format!("{:indent$}{}{:gap$}", "", (layout.paint)(status, label), "", gap = LABEL_WIDTH + 1 - label.len());
        let margin = " ".repeat(indent + LABEL_WIDTH + 1);
        let reason = if group.iter().map(|it| &it.reason).all_equal() { &first.reason } else { common_reason(first) };
        let about = [&first.what, reason].into_iter().filter(|it| !it.is_empty()).map(inline).join(": ");
        let about = match group.iter().filter_map(|it| it.monthly_usd).sum() {
            Usd::ZERO => about,
            price => format!("{about} ({})", price.a_month()),
        };
        let mut text = match group {
            [only] => paragraph(&lead, &format!("{}  {about}", inline(&only.id)), layout),
            _ => {
                paragraph(&lead, &format!("{} x {about}", group.len()), layout)
                    + &self.ids(&margin, "", group.iter().map(|it| &it.id))
            }
        };
        if layout.is_verbose() {
            text += &self.ids(&margin, "through ", group.iter().flat_map(|item| &item.interfaces));
        }
        if let Some(command) = first.restore.clone() {
            let advice =
                first.restore_needs.as_ref().map_or("To restore it".into(), |needs| format!("To restore it ({needs})"));
            text += &render_step(&margin, &NextStep { advice, command: Some(command) }, layout);
        }
        if first.status == Status::Kept || self.has_given_up {
            text += &self.steps(&margin, group);
        }
        let followers = group.iter().filter_map(|item| self.followers.get(item.id.as_str()));
        let followers = followers.flatten().copied().collect_vec();
        if !followers.is_empty() {
            let lead = format!("Also kept because of this, {}: ", tally(followers.iter().copied()));
            text += &self.ids(&margin, &lead, followers.iter().map(|item| &item.id));
            text += &self.steps(&margin, &followers);
        }
        text
    }

    /// A thing that only follows another is left to that one's step, unless it has a command of its own.
    fn steps(&mut self, margin: &str, group: &[&'a Item]) -> String {
        let steps = group.iter().filter_map(|it| it.next.as_ref().filter(|next| !it.follows || next.command.is_some()));
        let new = steps.filter(|it| self.said.insert((&it.advice, it.command.as_deref()))).collect_vec();
        let Some(first) = new.first() else { return String::new() };
        if new.len() > FEW || !new.iter().map(|it| &it.advice).all_equal() {
            let advice = format!("{} (shown for the first)", first.advice);
            return render_step(margin, &NextStep { advice, command: first.command.clone() }, self.layout);
        }
        let commands =
            new[1..].iter().filter_map(|it| it.command.as_ref()).map(|it| format!("{margin}  {}\n", plain(it)));
        render_step(margin, first, self.layout) + &commands.collect::<String>()
    }

    fn ids(&self, margin: &str, prefix: &str, ids: impl Iterator<Item = &'a String>) -> String {
        let ids = ids.collect_vec();
        let shown = inline(&ids.iter().take(self.layout.most_ids).join(" "));
        match ids.len().saturating_sub(self.layout.most_ids) {
            _ if ids.is_empty() => String::new(),
            0 => paragraph(margin, &format!("{prefix}{shown}"), self.layout),
            rest => paragraph(margin, &format!("{prefix}{shown} and {rest} more"), self.layout),
        }
    }
}

/// Groups the items that have the same verdict for the same reason, in the order in which each group first appears.
pub(super) fn alike<'a>(items: Vec<&'a Item>) -> Vec<Vec<&'a Item>> {
    let key = |item: &'a Item| (item.status, &item.what, common_reason(item), &item.restore);
    let mut groups = items.iter().copied().into_group_map_by(|item| key(item));
    let in_order = items.iter().filter_map(|item| groups.remove(&key(item)));
    let split = in_order.flat_map(|group| match group.len() <= FEW && !group.iter().map(|it| &it.reason).all_equal() {
        true => group.into_iter().map(|item| vec![item]).collect(),
        false => vec![group],
    });
    split.collect()
}

/// The item's reason with the id of its node left out, so that items of different nodes can be grouped.
fn common_reason(item: &Item) -> &str {
    match item.code.as_str() {
        "node-terminated" => "the node of each is terminated",
        "node-forgotten" => "EC2 no longer knows the node of each",
        "node-ending" => "the node of each is shutting down",
        "node-alive" => "the node of each is alive and may attach it",
        _ => &item.reason,
    }
}
