//! `doctor`: whether events reach the deployed janitor, and its notices reach a person.

use console::style;
use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use janitor_aws::deployment::{Deployment, EventRule, Outputs, Subscribers};
use janitor_commands::answer::{Answer, Exit};
use janitor_commands::failure::Failure;
use janitor_commands::invoke::Invocation;
use janitor_core::JSON_VERSION;
use janitor_core::error::{CloudError, CloudResult};
use janitor_core::model::name_of;
use janitor_core::report::{self, Layout, paragraph};
use janitor_core::text::{Command, NextStep, count};
use serde::Serialize;

use super::Found;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Health {
    Ok,
    /// It may be meant.
    Warning,
    Problem,
    /// The call that would tell failed.
    Unknown,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    region: String,
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip)]
    error: Option<CloudError>,
}

#[derive(Debug, Serialize)]
struct Finding {
    health: Health,
    detail: String,
    next: Option<NextStep>,
}

impl Finding {
    fn ok(detail: impl Into<String>) -> Self {
        Self { health: Health::Ok, detail: detail.into(), next: None }
    }

    fn bad(health: Health, detail: impl Into<String>, advice: &str, command: Option<Command>) -> Self {
        Self { health, detail: detail.into(), next: Some(NextStep::new(advice, command)) }
    }
}

#[derive(Serialize)]
struct Diagnosis {
    version: u32,
    stack: String,
    region: String,
    mode: String,
    checks: Vec<Check>,
}

pub async fn run(invocation: Invocation<'_>) -> Result<Exit, Failure> {
    let (Found { deployment, region, .. }, flags) = (super::find(invocation).await?, invocation.global.run_flags());
    invocation.machine.console().busy("Checking the deployment");
    let mut checks = checks(&deployment, &region).await;
    for step in checks.iter_mut().filter_map(|check| check.finding.next.as_mut()) {
        flags.complete_step(step);
    }
    let (stack, mode) = (name_of(&deployment.outputs.stack_id).into(), deployment.outputs.mode);
    invocation.show(&Diagnosis { version: JSON_VERSION, stack, region, mode, checks })
}

async fn checks(deployment: &Deployment, home: &str) -> Vec<Check> {
    let others = deployment.outputs.other_regions.iter().map(|region| other_region(deployment, home, region));
    let mut checks = own_region(deployment, home).await;
    checks.extend(join_all(others).await.into_iter().flatten());
    checks
}

async fn own_region(deployment: &Deployment, home: &str) -> Vec<Check> {
    let outputs = &deployment.outputs;
    let own_rules = deployment.rules().await;
    let is_janitors = |target: &str| target == outputs.intake_function || Some(target) == outputs.hub_bus.as_deref();
    let mut checks = Vec::from_iter(deployment.is_stack().then(|| check("stack", home, Ok(stack(outputs, home)))));
    checks.extend([
        check("trail", home, deployment.logging_trail(home).await.map(trail)),
        check("rules", home, own_rules.clone().map(|it| rules(&it, home, is_janitors))),
        check("subscription", home, deployment.subscribers().await.map(|it| subscription(it, outputs, home))),
    ]);
    let queues = [("intake", &outputs.intake_dead_letters), ("sweeper", &outputs.sweeper_dead_letters)];
    for (whose, url) in queues.into_iter().chain(outputs.forwarding_dead_letters.iter().map(|url| ("forwarder", url))) {
        checks.push(check("dead-letters", home, deployment.messages_in(url).await.map(|n| dead_letters(whose, n))));
    }
    if let Ok(own_rules) = own_rules {
        checks.push(check("deliveries", home, deliveries(deployment, home, &own_rules).await));
    }
    checks
}

async fn other_region(deployment: &Deployment, home: &str, region: &str) -> Vec<Check> {
    let is_bus = |target: &str| {
        target.contains(&format!(":{home}:")) && Some(name_of(target)) == deployment.outputs.forwarded_bus.as_deref()
    };
    let forwarders = deployment.forwarders(region).await;
    let mut checks = vec![
        check("trail", region, deployment.logging_trail(region).await.map(trail)),
        check("forwarders", region, forwarders.clone().map(|it| rules(&it, region, is_bus))),
        check("dead-letters", region, deployment.forwarder_dead_letters(region).await.map(forwarder_dead_letters)),
    ];
    if let Ok(forwarders) = forwarders {
        checks.push(check("deliveries", region, deliveries(deployment, region, &forwarders).await));
    }
    checks
}

async fn deliveries(deployment: &Deployment, region: &str, rules: &[EventRule]) -> CloudResult<Finding> {
    let failures = try_join_all(rules.iter().map(|rule| deployment.failed_invocations(region, rule))).await?;
    let failing = rules.iter().zip(failures).filter(|(_, n)| *n > 0);
    let faults = failing.map(|(rule, n)| format!("{} failed {}", rule.name, count(n, "time", "times"))).join("; ");
    if faults.is_empty() {
        return Ok(Finding::ok("none failed in the last 24 hours"));
    }
    let advice = "Each dead letter has its cause, which is often a permissions boundary or an organisation's policy";
    Ok(Finding::bad(Health::Problem, format!("in the last 24 hours {faults}"), advice, None))
}

fn check(name: &'static str, region: &str, found: CloudResult<Finding>) -> Check {
    let error = found.as_ref().err().cloned();
    let unknown =
        |error: CloudError| Finding { health: Health::Unknown, detail: Failure::from(error).cause, next: None };
    Check { name, region: region.into(), finding: found.unwrap_or_else(unknown), error }
}

fn stack(outputs: &Outputs, region: &str) -> Finding {
    let status = outputs.stack_status.as_str();
    let health = match status {
        "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "IMPORT_COMPLETE" => return Finding::ok(status),
        _ if status.starts_with("DELETE") || status.ends_with("FAILED") => Health::Problem,
        _ => Health::Warning,
    };
    let events =
        Command::aws("cloudformation describe-stack-events", region).flag("stack-name", name_of(&outputs.stack_id));
    Finding::bad(health, status, "See why", Some(events))
}

fn trail(logging: Option<String>) -> Finding {
    match logging {
        Some(name) => Finding::ok(format!("{name} is logging write events")),
        None => Finding::bad(
            Health::Problem,
            "no trail is logging write management events, so the janitor hears only of stacks and requests",
            "Start the account's trail, or deploy with CreateTrail=true",
            None,
        ),
    }
}

fn rules(rules: &[EventRule], region: &str, is_janitors: impl Fn(&str) -> bool) -> Finding {
    let fault = |rule: &EventRule| match rule.enabled {
        None => Some("is missing"),
        Some(false) => Some("is disabled"),
        Some(true) => (!rule.targets.iter().any(|arn| is_janitors(arn))).then_some("does not lead to the janitor"),
    };
    let faults = rules.iter().filter_map(|rule| Some(format!("{} {}", rule.name, fault(rule)?))).join("; ");
    // Deploying an unchanged template does not undo what was done by hand.
    let restore = "Restore the rules: apply Terraform again, or delete the janitor's stack and deploy it again";
    match rules.iter().find(|rule| rule.enabled == Some(false)) {
        _ if rules.is_empty() => Finding::bad(Health::Problem, "the stack has no rule", restore, None),
        _ if faults.is_empty() => Finding::ok(format!("{} enabled", count(rules.len(), "rule is", "rules are"))),
        Some(rule) => {
            let enable = Command::aws("events enable-rule", region).flag("name", &rule.name);
            let enable = rule.bus.iter().fold(enable, |command, bus| command.flag("event-bus-name", bus));
            Finding::bad(Health::Problem, faults, "Unless it was turned off on purpose", Some(enable))
        }
        None => Finding::bad(Health::Problem, faults, restore, None),
    }
}

fn subscription(subscribers: Subscribers, outputs: &Outputs, region: &str) -> Finding {
    let confirm = "Follow the link in the mail that SNS sent";
    let unconfirmed = |n| count(n, "subscription is not confirmed", "subscriptions are not confirmed");
    match (subscribers.confirmed, subscribers.pending) {
        (0, 0) if outputs.hub_bus.is_some() => Finding::ok("none here, and the organisation's hub gets the notices"),
        (0, 0) => {
            let subscribe = Command::aws("sns subscribe", region).flag("topic-arn", &outputs.topic);
            let subscribe = subscribe.flag("protocol", "email").flag("notification-endpoint", "ADDRESS");
            Finding::bad(Health::Warning, "nobody gets notices or alarms", "Set NotificationEmail, or", Some(subscribe))
        }
        (0, pending) => Finding::bad(Health::Problem, unconfirmed(pending), confirm, None),
        (confirmed, 0) => Finding::ok(count(confirmed, "subscriber", "subscribers")),
        (_, pending) => Finding::bad(Health::Warning, unconfirmed(pending), confirm, None),
    }
}

fn dead_letters(whose: &str, messages: usize) -> Finding {
    match messages {
        0 => Finding::ok(format!("none in the {whose}'s queue")),
        n => {
            let advice = "Fix the cause and replay them, as \"Dead letters\" in docs/operating.md shows";
            Finding::bad(Health::Problem, format!("{n} in the {whose}'s queue"), advice, None)
        }
    }
}

fn forwarder_dead_letters(messages: Option<usize>) -> Finding {
    let advice = "Deploy this version of the janitor, which adds one";
    let no_queue = || Finding::bad(Health::Warning, "no queue keeps an event that cannot be forwarded", advice, None);
    messages.map_or_else(no_queue, |n| dead_letters("forwarder", n))
}

impl Diagnosis {
    fn with(&self, health: Health) -> usize {
        self.checks.iter().filter(|check| check.finding.health == health).count()
    }
}

impl Answer for Diagnosis {
    fn text(&self, layout: Layout) -> String {
        let counts = [
            (self.with(Health::Problem), "problem", "problems"),
            (self.with(Health::Warning), "warning", "warnings"),
            (self.with(Health::Unknown), "check not made", "checks not made"),
        ];
        let summary = counts.into_iter().filter(|(n, ..)| *n > 0).map(|(n, one, many)| count(n, one, many)).join(", ");
        let summary = if summary.is_empty() { "healthy" } else { &summary };
        let mut text =
            paragraph("", &format!("{} ({}, {} mode): {summary}", self.stack, self.region, self.mode), layout);
        text.push('\n');
        for Check { name, region, finding, .. } in &self.checks {
            let label = match finding.health {
                Health::Ok => style("ok     ").green(),
                Health::Warning => style("warning").yellow(),
                Health::Problem => style("PROBLEM").red().bold(),
                Health::Unknown => style("unknown").yellow(),
            };
            let place = if *region == self.region { String::new() } else { format!(" in {region}") };
            text += &paragraph(&format!("{label}  "), &format!("{name}{place}: {}", finding.detail), layout);
            text.extend(finding.next.iter().map(|step| report::render_step("         ", step, layout)));
        }
        text
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Failure::of_calls(&self.checks.iter().filter_map(|check| check.error.clone()).collect_vec())?;
        Ok(Exit::in_the_way_if(self.with(Health::Problem) > 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_that_nobody_confirmed_is_a_problem_only_if_it_is_the_only_one() {
        let health = |confirmed, pending| {
            subscription(Subscribers { confirmed, pending }, &Outputs::default(), "eu-west-1").health
        };
        assert_eq!([health(0, 1), health(1, 1)], [Health::Problem, Health::Warning]);
        assert_eq!([health(0, 0), health(2, 0)], [Health::Warning, Health::Ok]);
    }

    #[test]
    fn a_rolled_back_update_still_works_and_a_failed_one_may_not() {
        let health = |status: &str| stack(&Outputs { stack_status: status.into(), ..Outputs::default() }, "").health;
        assert_eq!(health("UPDATE_COMPLETE"), Health::Ok);
        assert_eq!(health("UPDATE_ROLLBACK_COMPLETE"), Health::Warning);
        assert_eq!(health("UPDATE_ROLLBACK_FAILED"), Health::Problem);
    }
}
