//! A scan for a spreadsheet: one line for each thing, so that the column of costs adds up.

use std::collections::HashSet;

use janitor_core::leftovers::Leftover;
use janitor_core::model::ClusterName;
use janitor_core::prices::Usd;
use janitor_core::text::{json_word, plain};
use serde_json::json;

use super::answer::{Place, Scan};

const HEADER: [&str; 12] = [
    "account",
    "profile",
    "region",
    "cluster",
    "state",
    "kind",
    "id",
    "what",
    "status",
    "evidence",
    "approximate_monthly_usd",
    "command",
];

impl Scan {
    pub fn csv(&self) -> String {
        // Quoted throughout, because some spreadsheets also split a bare cell at a semicolon.
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
        writer.write_record(HEADER).expect("memory takes every write");
        let mut write = |place: &Place, cluster: &ClusterName, state: &str, thing: [String; 7]| {
            let whose = [&place.account, place.profile.as_deref().unwrap_or_default(), &place.region, cluster, state];
            let cells = whose.into_iter().chain(thing.iter().map(String::as_str)).map(as_text);
            writer.write_record(cells).expect("every line has the header's length");
        };
        let mut written = HashSet::new();
        for (row, place) in self.found.iter().filter_map(|row| Some((row, self.place_of(row)?))) {
            let (cluster, state) = (row.cluster.as_deref().unwrap_or_default(), json_word(row.state));
            let (report, command) = (&row.report, row.command.clone().unwrap_or_default());
            if report.target.cluster().is_none() {
                let (kind, none) = (json_word(&json!(report.target)["kind"]), String::new);
                let thing =
                    [kind, report.target.title(), report.headline.clone(), none(), none(), none(), command.clone()];
                write(place, cluster, &state, thing);
            }
            for it in report.items.iter().filter(|it| written.insert((&place.account, &place.region, it.kind, &it.id)))
            {
                let (what, reason, price) = (it.what.clone(), it.reason.clone(), amount(it.monthly_usd));
                write(
                    place,
                    cluster,
                    &state,
                    [it.kind.name(), it.id.clone(), what, json_word(it.status), reason, price, command.clone()],
                );
            }
            for leftover in &report.leftovers.things {
                write(place, cluster, &state, cells_of(leftover));
            }
        }
        for scanned in &self.scanned {
            for leftover in &scanned.unattributed.things {
                write(&scanned.place, <&ClusterName>::default(), "unattributed", cells_of(leftover));
            }
        }
        String::from_utf8(writer.into_inner().expect("memory takes every write")).expect("every cell is text")
    }
}

fn cells_of(it: &Leftover) -> [String; 7] {
    let status = if it.probable { "probably-left" } else { "left" };
    let (price, command) = (amount(it.monthly_usd), it.commands.join(" && "));
    [it.kind.name(), it.id.clone(), it.what.clone(), status.into(), it.evidence.clone(), price, command]
}

fn amount(price: Option<Usd>) -> String {
    price.map(|it| format!("{:.2}", f64::from(it))).unwrap_or_default()
}

/// A spreadsheet runs a cell that starts with one of these signs, in either width, unless an apostrophe comes first.
fn as_text(cell: &str) -> String {
    let cell = plain(cell);
    match cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        true => format!("'{cell}"),
        false => cell,
    }
}
