//! A report as text for a person: the outcome, the chain from each stuck resource, and what to do now.

use std::collections::HashSet;
use std::fmt;

use itertools::Itertools;

use super::{Item, Report, Status};
use crate::plan::NextStep;
use crate::text::{count, plain, shorten};

/// As wide as the longest label.
const LABEL_WIDTH: usize = 8;
/// Up to this many things that differ only in their node get a line each.
const FEW: usize = 3;

#[derive(Clone, Copy)]
pub struct Layout {
    /// Prose is wrapped to this. Commands and ids never are, so that they can be pasted.
    pub width: usize,
    /// The most ids that are listed for things with the same verdict.
    pub most_ids: usize,
    /// Colours a status label.
    pub paint: fn(Status, &str) -> String,
}

impl Layout {
    pub const NOTICE: Self = Self { width: 100, most_ids: usize::MAX, paint: |_, label| label.to_owned() };
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Self::Removed => "removed",
            Self::Detached => "detached",
            Self::Retried => "retried",
            Self::WouldRemove => "remove",
            Self::Waiting => "wait",
            Self::Kept => "KEPT",
        }
    }
}

impl Report {
    /// SNS takes under 100 printable ASCII characters.
    pub fn subject(&self) -> String {
        shorten(&plain(&self.headline).replace(|c: char| !c.is_ascii(), "?"), 96)
    }

    pub fn render(&self, layout: Layout) -> String {
        let mut page = Page { layout, text: String::new(), shown: HashSet::new(), said: HashSet::new(), report: self };
        page.prose("", 0, &self.headline);
        for stuck in &self.stuck {
            page.chain(&stuck.label, &stuck.id);
        }
        let (retries, obstacles): (Vec<_>, Vec<_>) =
            page.unshown(|_| true).into_iter().partition(|(_, it)| it.status == Status::Retried);
        for (title, items) in [("Retries", retries), ("What stops the janitor", obstacles)] {
            if !items.is_empty() {
                page.text.push_str(&format!("\n{title}\n"));
                page.items(items, 2);
            }
        }
        page.omissions();
        page.volumes();
        for step in &self.next {
            page.text.push('\n');
            page.step(step, 0);
        }
        page.text
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Layout::NOTICE))
    }
}

struct Page<'a> {
    report: &'a Report,
    layout: Layout,
    text: String,
    /// Positions of the items that have been written.
    shown: HashSet<usize>,
    /// Next steps that have been written, so that one owner's is not repeated for each of its things.
    said: HashSet<(&'a str, Option<&'a str>)>,
}

impl<'a> Page<'a> {
    fn unshown(&self, wanted: impl Fn(&Item) -> bool) -> Vec<(usize, &'a Item)> {
        self.report
            .items
            .iter()
            .enumerate()
            .filter(|(position, item)| !self.shown.contains(position) && wanted(item))
            .collect()
    }

    fn chain(&mut self, label: &str, id: &str) {
        let is_under = |item: &Item| item.under.as_deref() == Some(id);
        let holds = |item: &&Item| {
            !is_under(item) && item.status >= Status::WouldRemove && item.holds.iter().any(|held| held == id)
        };
        let elsewhere = self.report.items.iter().filter(holds).count();
        let has_own = !self.unshown(is_under).is_empty();
        if elsewhere == 0 && !has_own {
            return;
        }
        self.text.push_str(&format!("\n{}  {}\n", plain(label), plain(id)));
        self.items(self.unshown(|item| is_under(item) && item.holds.first().is_none_or(|held| held == id)), 2);
        // Whatever has lost its parent, which somebody else may have removed.
        self.items(self.unshown(is_under), 2);
        if elsewhere > 0 {
            let also = if has_own { "also " } else { "" };
            self.prose("  ", 2, &format!("{also}held by {} listed above", count(elsewhere, "thing", "things")));
        }
    }

    fn items(&mut self, items: Vec<(usize, &'a Item)>, indent: usize) {
        self.shown.extend(items.iter().map(|(position, _)| position));
        for group in alike(items.into_iter().map(|(_, item)| item).collect()) {
            self.group(&group, indent);
            let ids: HashSet<&String> = group.iter().map(|item| &item.id).collect();
            let is_child =
                |item: &Item| item.under == group[0].under && item.holds.first().is_some_and(|held| ids.contains(held));
            self.items(self.unshown(is_child), indent + 2);
        }
    }

    fn group(&mut self, group: &[&'a Item], indent: usize) {
        let first = group[0];
        let label = first.status.label();
        let lead = format!(
            "{:indent$}{}{:gap$}",
            "",
            (self.layout.paint)(first.status, label),
            "",
            gap = LABEL_WIDTH + 1 - label.len()
        );
        let hang = indent + LABEL_WIDTH + 1;
        let margin = " ".repeat(hang);
        if let [only] = group {
            self.prose(&lead, hang, &format!("{}  {}: {}", only.id, only.what, only.reason));
        } else {
            let reason =
                if group.iter().map(|it| &it.reason).all_equal() { &first.reason } else { common_reason(first) };
            self.prose(&lead, hang, &format!("{} x {}: {reason}", group.len(), first.what));
            self.ids("", hang, group.iter().map(|item| &item.id).collect());
        }
        self.ids("through ", hang, group.iter().flat_map(|item| &item.interfaces).collect());
        if let Some(restore) = &first.restore {
            self.text.push_str(&format!("{margin}To restore it:\n{margin}  {}\n", plain(restore)));
        }
        let is_asked_of_a_person = first.status == Status::Kept || self.report.outcome == super::Outcome::GaveUp;
        if let Some(next) = first.next.as_ref().filter(|_| is_asked_of_a_person && !first.follows)
            && self.said.insert((&next.advice, next.command.as_deref()))
        {
            let differ = !group.iter().map(|item| &item.next).all_equal();
            let advice = if differ { format!("{} (shown for the first)", next.advice) } else { next.advice.clone() };
            self.step(&NextStep { advice, command: next.command.clone() }, hang);
        }
    }

    fn ids(&mut self, prefix: &str, indent: usize, ids: Vec<&String>) {
        let rest = ids.len().saturating_sub(self.layout.most_ids);
        let more = if rest > 0 { format!(" and {rest} more") } else { String::new() };
        if !ids.is_empty() {
            self.prose(
                &" ".repeat(indent),
                indent,
                &format!("{prefix}{}{more}", ids.iter().take(self.layout.most_ids).join(" ")),
            );
        }
    }

    fn step(&mut self, step: &NextStep, indent: usize) {
        let margin = " ".repeat(indent);
        self.prose(&margin, indent, &format!("{}{}", step.advice, if step.command.is_some() { ':' } else { '.' }));
        if let Some(command) = &step.command {
            self.text.push_str(&format!("{margin}  {}\n", plain(command)));
        }
    }

    fn omissions(&mut self) {
        let parts = self
            .report
            .omitted
            .iter()
            .map(|it| format!("{} more of kind {} ({})", it.count, it.kind.name(), it.status.label()));
        let parts = parts.collect_vec();
        if !parts.is_empty() {
            self.text.push('\n');
            let rest = "`eks-janitor history` lists every removal, and `eks-janitor explain` all that is left";
            self.prose("", 0, &format!("Left out for size: {}. {rest}.", parts.join(", ")));
        }
    }

    fn volumes(&mut self) {
        let Report { volumes, counts, .. } = self.report;
        if counts.volumes == 0 {
            return;
        }
        self.text.push_str("\nVolumes that stay and are billed. They hold data, so they are never removed:\n");
        let shown = volumes.len().min(self.layout.most_ids);
        for volume in &volumes[..shown] {
            let claim = volume.claim.as_ref().map(|claim| format!(", claim {claim}")).unwrap_or_default();
            self.prose("  ", 4, &format!("{}  {} GiB, cluster {}{claim}", volume.id, volume.size_gib, volume.cluster));
        }
        if counts.volumes > shown {
            self.text.push_str(&format!("  and {} more\n", counts.volumes - shown));
        }
    }

    /// Starts with `lead`, and hangs later lines at `indent`.
    fn prose(&mut self, lead: &str, indent: usize, text: &str) {
        let margin = " ".repeat(indent);
        let options = textwrap::Options::new(self.layout.width)
            .initial_indent(lead)
            .subsequent_indent(&margin)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&plain(text), options) {
            self.text.push_str(&line);
            self.text.push('\n');
        }
    }
}

/// Things with the same verdict for the same reason, in their first order.
fn alike(items: Vec<&Item>) -> Vec<Vec<&Item>> {
    let key = |item: &'_ Item| (item.status, item.what.clone(), common_reason(item).to_owned(), item.restore.clone());
    let mut groups = items.iter().copied().into_group_map_by(|item| key(item));
    let in_order = items.iter().filter_map(|item| groups.remove(&key(item)));
    let split = in_order.flat_map(|group| match group.len() <= FEW && !group.iter().map(|it| &it.reason).all_equal() {
        true => group.into_iter().map(|item| vec![item]).collect(),
        false => vec![group],
    });
    split.collect()
}

/// The reason without the id of a node.
fn common_reason(item: &Item) -> &str {
    match item.code.as_str() {
        "node-terminated" => "the node of each is terminated",
        "node-forgotten" => "EC2 no longer knows the node of each",
        "node-ending" => "the node of each is shutting down",
        "node-alive" => "the node of each is alive and may attach it",
        _ => &item.reason,
    }
}
