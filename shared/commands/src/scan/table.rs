//! A scan as one screen of text: the most expensive targets with their commands, and the rest by name.

use itertools::Itertools;
use janitor_core::leftovers;
use janitor_core::model::ClusterName;
use janitor_core::prices::Usd;
use janitor_core::report::{Layout, Status, list_leftovers, paragraph, tally};
use janitor_core::scan::{Row, State};
use janitor_core::target::Target;
use janitor_core::text::{count, inline, plain};

use super::answer::{Place, Scan};
use crate::answer::{Answer, Exit, table};
use crate::failure::Failure;

/// Without `--verbose`, so many targets get a row of the table, and so many names are listed in one remark.
const MAX_ROWS: usize = 8;
const MAX_NAMES: usize = 50;

impl Answer for Scan {
    fn text(&self, layout: Layout) -> String {
        let is_verbose = layout.is_verbose();
        let (rows, rest) = self.found.split_at(self.found.len().min(if is_verbose { usize::MAX } else { MAX_ROWS }));
        let mut text = paragraph("", &headline(self), layout);
        if !rows.is_empty() {
            let cells = (1..).zip(rows).map(|(number, row)| cells(self, number, row));
            text += &format!("\n{}\n", table(["#", "CLUSTER", "STATE", "A MONTH", "FOUND"], cells, layout));
            text.extend(
                (1..).zip(rows).map(|(n, row)| format!("{n}  {}\n", plain(row.command.as_deref().unwrap_or_default()))),
            );
        }
        let priced =
            |row: &Row| [Some(name(row)), row.monthly_usd().map(|it| it.to_string())].into_iter().flatten().join(" ");
        let lead = format!("{} more", rest.len());
        text += &remark(&lead, rest.iter().map(priced), "--verbose shows all.", layout);
        if is_verbose {
            text += &details(self, layout);
        }
        let unattributed = self.scanned.iter().flat_map(|it| &it.unattributed.things).collect_vec();
        let cost = unattributed.iter().filter_map(|it| it.monthly_usd).sum::<Usd>();
        let kinds = Some(leftovers::tally(unattributed)).filter(|it| !it.is_empty());
        let kinds = kinds.map(|it| if cost > Usd::ZERO { format!("{it}, {}", cost.a_month()) } else { it });
        text += &remark("Probably gone", names(rows, State::ProbablyGone), PROBABLY_GONE, layout);
        text += &remark("Probably abandoned", names(&self.found, State::Abandoned), ABANDONED, layout);
        text += &remark("Not listed", names(&self.in_use, State::InUse), IN_USE, layout);
        text += &remark("Newer, or undated", self.newer.iter().cloned(), "--older-than leaves these out.", layout);
        text += &remark("Naming no cluster", kinds.into_iter(), UNATTRIBUTED, layout);
        if let Some(remark) = self.monthly_cost.as_ref().map(|it| it.sentence()) {
            text += &format!("\n{}", paragraph("", &remark, layout));
        }
        text + &gaps(self, layout)
    }

    fn exit(&self) -> Result<Exit, Failure> {
        if let Some(first) = self.failed_profiles.first() {
            let profiles = self.failed_profiles.iter().map(|it| &it.profile).join(", ");
            return Err(Failure::new(format!("could not scan {profiles}: {}", first.cause), &first.remedy));
        }
        Failure::of_calls(&self.errors.iter().map(|it| it.error.clone()).collect_vec())?;
        Ok(Exit::in_the_way_if(!self.found.is_empty()))
    }
}

const PROBABLY_GONE: &str = "EKS has no cluster of that name there, but a self-managed cluster, or a controller that \
    runs under another name, looks the same. Remove things, or use --cluster-is-gone, only if you know.";
const ABANDONED: &str =
    "Its deletion seems to have stopped halfway, and it still runs. If it was meant to go, delete it again.";
const IN_USE: &str = "EKS has no cluster of that name there, but its nodes or its balancers' targets are alive.";
const UNATTRIBUTED: &str = "These may be a live cluster's, so they are in no total. --verbose lists them.";

/// What the scan could not see.
pub fn gaps(scan: &Scan, layout: Layout) -> String {
    let label = |place: &Place| {
        if has_accounts(scan) { format!("{} {}", account(place), place.region) } else { place.region.clone() }
    };
    let unread = scan.scanned.iter().filter(|it| !it.is_whole).map(|it| label(&it.place));
    let kinds = leftovers::gaps(scan.scanned.iter().flat_map(|it| &it.unattributed.not_looked_at));
    let profiles = scan.failed_profiles.iter().map(|it| format!("Not scanned: profile {}: {}.", it.profile, it.cause));
    let lines = kinds.into_iter().chain(profiles).map(|it| format!("\n{}", paragraph("", &inline(&it), layout)));
    remark("Forbidden by the organisation", scan.forbidden.iter().map(label), "Nothing there was looked at.", layout)
        + &remark("Not fully read", unread, "There may be more there.", layout)
        + &lines.collect::<String>()
}

/// Empty if there are no names.
fn remark(lead: &str, names: impl Iterator<Item = String>, rest: &str, layout: Layout) -> String {
    let (names, most) = (names.collect_vec(), layout.most_ids.max(MAX_NAMES));
    let more = if names.len() > most { format!(" and {} more", names.len() - most) } else { String::new() };
    match names.iter().take(most).join(", ") {
        none if none.is_empty() => none,
        names => format!("\n{}", paragraph("", &inline(&format!("{lead}: {names}{more}. {rest}")), layout)),
    }
}

fn details(scan: &Scan, layout: Layout) -> String {
    let of_rows = scan.found.iter().map(|row| (row.report.region.as_str(), &row.report.leftovers.things));
    let of_nobody = scan.scanned.iter().map(|it| (it.place.region.as_str(), &it.unattributed.things));
    let lists = of_rows.chain(of_nobody).filter(|(_, things)| !things.is_empty());
    lists
        .map(|(region, things)| format!("\nOutside any VPC, in {}\n{}", plain(region), list_leftovers(things, layout)))
        .join("")
}

fn name(row: &Row) -> String {
    row.cluster.clone().unwrap_or_else(|| row.report.target.title().into()).into()
}

fn names(rows: &[Row], state: State) -> impl Iterator<Item = String> {
    rows.iter().filter(move |row| row.state == state).map(name).unique()
}

fn has_accounts(scan: &Scan) -> bool {
    !scan.places().chain(&scan.forbidden).map(|it| &it.account).all_equal()
}

fn account(place: &Place) -> &str {
    place.profile.as_ref().unwrap_or(&place.account)
}

fn headline(scan: &Scan) -> String {
    let is_nodegroup = |row: &Row| matches!(row.report.target, Target::Nodegroup { .. });
    let with =
        |states: &[State]| scan.found.iter().filter(|row| states.contains(&row.state) && !is_nodegroup(row)).count();
    let parts = [
        (with(&[State::Failed, State::HeldUp, State::RollbackFailed]), "stuck stack", "stuck stacks"),
        (scan.found.iter().filter(|row| is_nodegroup(row)).count(), "stuck nodegroup", "stuck nodegroups"),
        (with(&[State::Gone]), "dead cluster with leftovers", "dead clusters with leftovers"),
        (with(&[State::ProbablyGone]), "cluster that is probably gone", "clusters that are probably gone"),
        (with(&[State::Abandoned]), "cluster that is probably abandoned", "clusters that are probably abandoned"),
    ];
    let found = parts.into_iter().filter(|(n, ..)| *n > 0).map(|(n, one, many)| count(n, one, many));
    let found = found.chain(scan.monthly_cost.iter().map(|it| it.billed())).join(", ");
    let mut place = match &scan.regions[..] {
        [] => return "No region could be scanned.".into(),
        [region] => region.clone(),
        regions => count(regions.len(), "region", "regions"),
    };
    if has_accounts(scan) {
        place = format!("{}, {place}", count(scan.places().unique_by(|it| &it.account).count(), "account", "accounts"));
    }
    format!("{place}: {}", if found.is_empty() { "found no stuck stack and no leftovers" } else { &found })
}

fn cells(scan: &Scan, number: usize, row: &Row) -> [String; 5] {
    let owner = scan.place_of(row).filter(|_| has_accounts(scan)).map(account);
    let region = (scan.regions.len() > 1).then_some(row.report.region.as_str());
    let place = owner.into_iter().chain(region).join(", ");
    let cluster = row.cluster.as_deref().map_or("-", ClusterName::as_str);
    let cluster = if place.is_empty() { cluster.to_owned() } else { format!("{cluster} ({place})") };
    let state = match row.state {
        State::Failed => "failed",
        State::HeldUp => "held up",
        State::Gone => "gone",
        State::ProbablyGone => "probably gone",
        State::InUse => "in use",
        State::RollbackFailed => "rollback failed",
        State::Abandoned => "abandoned",
    };
    let has_instances = row.report.monthly_cost.as_ref().is_some_and(|it| it.unpriced_instances > 0);
    let price = [row.monthly_usd().map(|it| it.to_string()), has_instances.then(|| "instances".into())];
    let price = Some(price.into_iter().flatten().join(" + ")).filter(|it| !it.is_empty()).unwrap_or("-".into());
    [number.to_string(), cluster, state.into(), price, found(row)]
}

fn found(row: &Row) -> String {
    let report = &row.report;
    let with = |(status, verb)| {
        let things = tally(report.items.iter().filter(|item| item.status == status));
        (!things.is_empty()).then(|| format!("{verb} {things}"))
    };
    let verbs = [(Status::WouldRemove, "remove"), (Status::Waiting, "wait for"), (Status::Kept, "keep")];
    let left =
        Some(leftovers::tally(&report.leftovers.things)).filter(|it| !it.is_empty()).map(|it| format!("keep {it}"));
    let found = verbs.into_iter().filter_map(with).chain(left).join("; ");
    match row.state {
        State::Abandoned => report.items.iter().map(|item| &item.reason).join("; "),
        State::ProbablyGone => format!("if so, {found}"),
        State::Gone | State::InUse => found,
        State::Failed | State::HeldUp | State::RollbackFailed => {
            format!("{}: {}", report.target.title(), if found.is_empty() { "ready to be retried" } else { &found })
        }
    }
}
