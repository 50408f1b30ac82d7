//! A scan as a shell script for a person to review. The janitor itself never removes data.

use itertools::Itertools;
use janitor_core::leftovers::Leftover;
use janitor_core::report::Status;
use janitor_core::scan::{Row, State};
use janitor_core::text::{NextStep, count, inline, json_word};

use super::Scan;

const HEAD: &str = "#!/bin/sh
# Written by `eks-janitor scan --script`. Read all of it before you run it.
# Only what the janitor has proved dead is removed. Every other command is commented out. Prices are approximate.
set -e
";

impl Scan {
    pub fn script(&self) -> String {
        let mut script = HEAD.to_owned();
        for row in &self.found {
            script += &format!("\n{}", comment(&self.heading(row)));
            let is_proven = matches!(row.state, State::Gone | State::Failed | State::HeldUp);
            let has_work = row.report.counts.would_remove > 0 || row.state == State::Failed;
            for command in row.command.iter().filter(|_| has_work) {
                if row.command_does_more {
                    script += &comment("This would do more than the scan planned. It shows its plan, and asks first.");
                }
                script += &if is_proven && !row.command_does_more { live(command) } else { commented_out(command) };
            }
            for item in row.report.items.iter().filter(|it| it.status == Status::Kept && !it.follows) {
                script += &comment(&format!("{} ({}): {}", item.id, item.what, item.reason));
                if let Some(NextStep { advice, command: Some(command) }) = &item.next {
                    script += &(comment(&format!("{advice}:")) + &commented_out(command));
                }
            }
            script.extend(row.report.leftovers.things.iter().map(leftover));
        }
        for scanned in self.scanned.iter().filter(|it| !it.unattributed.things.is_empty()) {
            let place = &scanned.place;
            script +=
                &format!("\n{}", comment(&format!("== Naming no cluster, in {} {}", place.account, place.region)));
            script.extend(scanned.unattributed.things.iter().map(leftover));
        }
        script
    }

    fn heading(&self, row: &Row) -> String {
        let report = &row.report;
        let days =
            |time: janitor_core::Time| count(usize::try_from((self.at - time).num_days()).unwrap_or(0), "day", "days");
        let age = row.last_active_at.map_or("age unknown".into(), |time| format!("last active {} ago", days(time)));
        let facts = [Some(json_word(row.state).replace('-', " ")), Some(age), row.monthly_usd().map(|it| it.a_month())];
        let account = report.account.as_deref().unwrap_or_default();
        format!(
            "== {}, in {account} {}: {}",
            report.target.title(),
            report.region,
            facts.into_iter().flatten().join(", ")
        )
    }
}

fn leftover(thing: &Leftover) -> String {
    let price = thing.monthly_usd.map(|it| format!(", {}", it.a_month())).unwrap_or_default();
    let warning = if thing.kind.holds_data() { ". DESTROYS DATA" } else { "" };
    comment(&format!("{}{price}{warning}", thing.what)) + &thing.commands.iter().map(|it| commented_out(it)).join("")
}

/// On one line, whatever the account's text holds.
fn comment(text: &str) -> String {
    format!("# {}\n", inline(text))
}

/// Status 1 of `eks-janitor` means that something needs a person, which the lines below it are for.
fn live(command: &str) -> String {
    format!("{command} || test $? = 1\n")
}

fn commented_out(command: &str) -> String {
    format!("#   {command}\n")
}
