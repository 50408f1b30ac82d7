//! A report as text for a person: the outcome, the chain from each stuck resource, and what to do now.

use std::collections::{HashMap, HashSet};
use std::fmt;

use itertools::Itertools;

use super::listing::{Layout, Lister, alike, paragraph, render_step};
use super::{Item, MonthlyCost, Outcome, Report, Status, list_leftovers};
use crate::leftovers::{Leftovers, gaps};
use crate::model::Arn;
use crate::text::{count, inline, shorten};

impl Report {
    /// The notice's subject line. SNS accepts fewer than 100 printable ASCII characters.
    pub fn subject(&self) -> String {
        let account = self.account.as_ref().map(|it| format!("[{it}] ")).unwrap_or_default();
        shorten(&inline(&format!("{account}{}", self.headline)).replace(|c: char| !c.is_ascii(), "?"), 96)
    }

    pub fn render(&self, layout: Layout) -> String {
        let mut page = Page::new(self, layout);
        page.prose("", &self.headline);
        page.context();
        for stuck in &self.stuck {
            page.chain(&stuck.label, &stuck.id);
        }
        let rest = page.unshown(self.items.iter());
        let (retries, obstacles): (Vec<_>, Vec<_>) = rest.into_iter().partition(|it| it.status == Status::Retried);
        for (title, items) in [("Retries", retries), ("Why the janitor stopped", obstacles)] {
            if !items.is_empty() {
                page.text.push_str(&format!("\n{title}\n"));
                page.items(items, 2);
            }
        }
        if !self.forecast.is_empty() {
            page.text += "\nForecast: if the deletion went on, these would come next\n";
            page.text += &super::list_items(&self.forecast, layout);
        }
        page.omissions();
        page.leftovers();
        for step in &self.next {
            page.text += &format!("\n{}", render_step("", step, layout));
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
    lister: Lister<'a>,
    text: String,
    /// The items, by the id of their parent in the chain.
    children: HashMap<&'a str, Vec<&'a Item>>,
    /// The memory addresses of the items that have been written. Values would not do, because two items can be equal,
    /// as those of two retries are.
    shown: HashSet<*const Item>,
}

impl<'a> Page<'a> {
    fn new(report: &'a Report, layout: Layout) -> Self {
        let children = report.items.iter().filter_map(|it| Some((it.holds.first()?.as_str(), it))).into_group_map();
        let lister = Lister::new(report.items.iter(), layout, report.outcome == Outcome::GaveUp);
        let shown = report.items.iter().filter(|item| lister.is_folded(item)).map(std::ptr::from_ref).collect();
        Self { report, layout, lister, text: String::new(), children, shown }
    }

    fn unshown(&self, items: impl Iterator<Item = &'a Item>) -> Vec<&'a Item> {
        items.filter(|item| !self.shown.contains(&std::ptr::from_ref(*item))).collect()
    }

    /// Writes the account and the cluster, for a reader who gets the notices of many accounts.
    fn context(&mut self) {
        let Report { account, cluster, begun_by, .. } = self.report;
        let caller = |arn: &'a String| {
            Arn::parse(arn).map_or(arn.as_str(), |it| it.resource.trim_start_matches("assumed-role/"))
        };
        let parts = [
            account.as_ref().map(|it| format!("Account {it}")),
            cluster.as_ref().map(|it| format!("cluster {it}")),
            begun_by.as_ref().map(|it| format!("deletion begun by {}", caller(it))),
        ];
        if account.is_some() {
            self.prose("", &parts.into_iter().flatten().join(", "));
        }
    }

    fn chain(&mut self, label: &str, id: &str) {
        let (all, is_under) = (self.report.items.iter(), |item: &&Item| item.under.as_deref() == Some(id));
        let own = self.unshown(all.clone().filter(is_under));
        let holds = |item: &&Item| {
            (!is_under(item) || own.is_empty())
                && item.status >= Status::WouldRemove
                && item.holds.iter().any(|held| held == id)
        };
        let elsewhere = all.filter(holds).count();
        if elsewhere == 0 && own.is_empty() {
            return;
        }
        self.text.push_str(&format!("\n{}  {}\n", inline(label), inline(id)));
        self.items(own.iter().copied().filter(|item| item.holds.first().is_none_or(|held| held == id)).collect(), 2);
        // An item whose parent is not in the report is still listed. Somebody else may have removed the parent.
        self.items(self.unshown(own.iter().copied()), 2);
        if elsewhere > 0 {
            let also = if own.is_empty() { "" } else { "also " };
            self.prose("  ", &format!("{also}held by {} listed elsewhere", count(elsewhere, "thing", "things")));
        }
    }

    fn items(&mut self, items: Vec<&'a Item>, indent: usize) {
        self.shown.extend(items.iter().map(|item| std::ptr::from_ref(*item)));
        for group in alike(items) {
            self.text += &self.lister.entry(&group, indent);
            let children = group.iter().filter_map(|it| self.children.get(it.id.as_str())).flatten().copied();
            self.items(self.unshown(children.filter(|it| it.under == group[0].under)), indent + 2);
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
            self.prose("", &format!("Left out for size: {}. {rest}.", parts.join(", ")));
        }
    }

    fn leftovers(&mut self) {
        let Leftovers { things, omitted, not_looked_at } = &self.report.leftovers;
        if !things.is_empty() {
            self.text.push_str("\nKept outside the VPC. These are never removed for you\n");
            self.text += &list_leftovers(things, self.layout);
        }
        if *omitted > 0 {
            self.prose("  ", &format!("{omitted} more are left out for size. `eks-janitor scan --csv` lists all."));
        }

        let remarks = [gaps(not_looked_at), self.report.monthly_cost.as_ref().map(MonthlyCost::sentence)];
        for remark in remarks.into_iter().flatten() {
            self.text.push('\n');
            self.prose("", &remark);
        }
    }

    fn prose(&mut self, lead: &str, text: &str) {
        self.text += &paragraph(lead, &inline(text), self.layout);
    }
}
