//! A scan as text: one line of counts for each target, however many things it has.

use itertools::Itertools;
use janitor_core::report::{Layout, Status};
use janitor_core::target::Target;
use janitor_core::text::{count, plain};

use super::{Row, Scan, State};
use crate::output::{paragraph, table};
use janitor_core::report::tally;

pub fn render(scan: &Scan, layout: Layout) -> String {
    let mut text = paragraph("", &headline(scan), layout);
    for (region, rows) in &scan.found.iter().chunk_by(|row| &row.report.region) {
        let rows = rows.collect_vec();
        if scan.regions.len() > 1 {
            text += &format!("\n{}\n", plain(region));
        }
        text += &format!("\n{}\n", table(["#", "CLUSTER", "WHAT", "STATE", "FOUND"], cells(&rows), layout));
        for (number, row) in (1..).zip(&rows) {
            text += &format!("{number}  {}\n", plain(row.command.as_deref().unwrap_or_default()));
        }
    }
    let mut remark = |lead: &str, names: Vec<&str>, rest: &str| {
        if !names.is_empty() {
            text += &format!("\n{}", paragraph("", &format!("{lead}: {}. {rest}", names.join(", ")), layout));
        }
    };
    remark(
        "Probably gone",
        names(&scan.found, State::ProbablyGone),
        "EKS has no cluster of that name there, but a self-managed cluster, or a controller that runs under another \
         name, looks the same. Use --cluster-is-gone only if you know.",
    );
    remark(
        "Not listed",
        names(&scan.in_use, State::InUse),
        "EKS has no cluster of that name there, but its nodes or its balancers' targets are alive.",
    );
    let unread = scan.errors.iter().map(|it| it.region.as_str()).unique().collect();
    remark("Not fully read", unread, "There may be more there.");
    text
}

fn names(rows: &[Row], state: State) -> Vec<&str> {
    rows.iter().filter(|row| row.state == state).filter_map(|row| row.cluster.as_deref()).unique().collect()
}

fn headline(scan: &Scan) -> String {
    let with = |states: &[State]| scan.found.iter().filter(|row| states.contains(&row.state)).count();
    let parts = [
        (with(&[State::Failed, State::HeldUp]), "stuck stack", "stuck stacks"),
        (with(&[State::Gone]), "dead cluster with leftovers", "dead clusters with leftovers"),
        (with(&[State::ProbablyGone]), "cluster that is probably gone", "clusters that are probably gone"),
    ];
    let found = parts.into_iter().filter(|(n, ..)| *n > 0).map(|(n, one, many)| count(n, one, many)).join(", ");
    let place = match &scan.regions[..] {
        [region] => region.clone(),
        regions => count(regions.len(), "region", "regions"),
    };
    format!("{place}: {}", if found.is_empty() { "found no stuck stack and no leftovers" } else { &found })
}

fn cells(rows: &[&Row]) -> impl Iterator<Item = [String; 5]> {
    rows.iter().enumerate().map(|(position, row)| {
        let is_repeat = position > 0 && rows[position - 1].cluster == row.cluster;
        let cluster = if is_repeat { "" } else { row.cluster.as_deref().unwrap_or("-") };
        let what = match &row.report.target {
            Target::Stack { .. } => row.report.target.title(),
            _ => format!("left in {}", row.report.items.iter().filter_map(|it| it.under.as_ref()).unique().join(" ")),
        };
        let state = match row.state {
            State::Failed => "failed",
            State::HeldUp => "held up",
            State::Gone => "gone",
            State::ProbablyGone => "probably gone",
            State::InUse => "in use",
        };
        [(position + 1).to_string(), cluster.into(), what, state.into(), found(row)]
    })
}

fn found(row: &Row) -> String {
    let with = |(status, verb)| {
        let things = tally(row.report.items.iter().filter(|item| item.status == status));
        (!things.is_empty()).then(|| format!("{verb} {things}"))
    };
    let verbs = [(Status::WouldRemove, "remove"), (Status::Waiting, "wait for"), (Status::Kept, "keep")];
    let volumes = row.report.counts.volumes;
    let volumes = (volumes > 0).then(|| count(volumes, "volume stays", "volumes stay"));
    match verbs.into_iter().filter_map(with).chain(volumes).join("; ") {
        nothing if nothing.is_empty() => "ready to be retried".into(),
        found if row.state == State::ProbablyGone => format!("if so, {found}"),
        found => found,
    }
}
