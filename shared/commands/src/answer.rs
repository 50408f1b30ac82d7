//! What a command found, and the parts of its text that commands share.

use std::collections::BTreeSet;

use comfy_table::{ContentArrangement, Table, presets};
use itertools::Itertools;
use janitor_core::leftovers::Leftovers;
use janitor_core::report::{Layout, MonthlyCost, Report, Status, list_items, paragraph};
use janitor_core::text::{count, plain, without_runner_commands};
use serde::Serialize;

use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clear = 0,
    InTheWay = 1,
}

impl Exit {
    pub fn in_the_way_if(condition: bool) -> Self {
        if condition { Self::InTheWay } else { Self::Clear }
    }
}

/// Its serialised form is what `--json` prints.
pub trait Answer: Serialize {
    fn text(&self, layout: Layout) -> String;

    /// An error if the answer is only partial.
    fn exit(&self) -> Result<Exit, Failure>;
}

/// JSON escapes only the first 32 control characters. A terminal obeys others too, and a CI runner its own commands.
pub fn json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("answers have only strings as keys");
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        match c > '~' && plain(&c.to_string()).len() != c.len_utf8() {
            true => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| safe.push_str(&format!("\\u{unit:04x}"))),
            false => safe.push(c),
        }
    }
    without_runner_commands(safe, r"#\u0023") + "\n"
}

/// One report in full. Of several, each in short, and then one total.
pub fn render_reports(reports: &[Report], layout: Layout) -> String {
    render_with_cost(reports, total_cost(reports).as_ref(), layout)
}

pub(crate) fn render_with_cost(reports: &[Report], cost: Option<&MonthlyCost>, layout: Layout) -> String {
    if let [only] = reports {
        return Report { monthly_cost: cost.cloned(), ..only.clone() }.render(layout);
    }
    let each = reports.iter().map(|report| {
        match report.has_blockers() || !report.leftovers.is_empty() || layout.is_verbose() {
            true => Report { account: None, monthly_cost: None, ..report.clone() }.render(layout),
            false => paragraph("", &report.headline, layout) + &list_items(&report.items, layout),
        }
    });
    let steps = reports
        .iter()
        .filter(|it| !it.has_blockers() && it.leftovers.is_empty() && !layout.is_verbose())
        .flat_map(|it| &it.next);
    let steps =
        steps.unique_by(|it| (&it.advice, &it.command)).map(|it| janitor_core::report::render_step("", it, layout));
    each.chain([total(reports, cost, layout)]).chain(steps).join("\n")
}

fn total(reports: &[Report], cost: Option<&MonthlyCost>, layout: Layout) -> String {
    let items = reports.iter().flat_map(|it| &it.items).unique_by(|it| (it.status, it.kind, &it.id)).collect_vec();
    let with = |status| items.iter().filter(|it| it.status == status && !it.follows).count();
    let parts = [
        (with(Status::Removed), "thing removed", "things removed"),
        (with(Status::Retried), "deletion retried", "deletions retried"),
        (with(Status::WouldRemove), "thing to remove", "things to remove"),
        (with(Status::Waiting), "thing to wait for", "things to wait for"),
        (with(Status::Kept), "thing needs you", "things need you"),
    ];
    let parts = parts.into_iter().filter(|(n, ..)| *n > 0).map(|(n, one, many)| count(n, one, many));
    let parts = [count(reports.len(), "target", "targets")].into_iter().chain(parts).join(", ");
    let account =
        reports.iter().find_map(|it| it.account.as_ref()).map(|it| format!(" in account {it}")).unwrap_or_default();
    paragraph("", &format!("Total{account}: {parts}. {}", cost.map(|it| it.sentence()).unwrap_or_default()), layout)
}

pub(crate) fn total_cost(reports: &[Report]) -> Option<MonthlyCost> {
    let things = reports.iter().flat_map(|it| &it.leftovers.things).unique_by(|it| &it.id).cloned().collect();
    MonthlyCost::of(reports.iter().flat_map(|it| &it.items), &Leftovers { things, ..Leftovers::default() })
}

/// A cluster's job and its stack's both list what it left. The cluster's report keeps the list.
pub(crate) fn name_leftovers_once(reports: &mut [Report]) {
    let mut named = BTreeSet::new();
    for report in reports.iter_mut().sorted_by_key(|report| report.target.cluster().is_none()) {
        report.volumes.retain(|it| !named.contains(&it.id));
        report.leftovers.things.retain(|it| named.insert(it.id.clone()));
        report.monthly_cost = MonthlyCost::of(&report.items, &report.leftovers);
        report.counts.volumes = report.volumes.len();
    }
}

/// Columns with no borders, fitted to the width.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    layout: Layout,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(u16::try_from(layout.width).unwrap_or(u16::MAX)).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| plain(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
