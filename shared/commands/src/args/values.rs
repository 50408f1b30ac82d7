//! Flag values, as people type and paste them.

use chrono::{NaiveDate, NaiveTime, TimeDelta};
use janitor_core::Time;
use janitor_core::model::is_region;
use janitor_core::report::Outcome;
use janitor_core::text::clean;

pub fn trimmed(text: &str) -> Result<String, &'static str> {
    Some(clean(text)).filter(|text| !text.is_empty()).map(str::to_owned).ok_or("it is empty")
}

pub fn region(text: &str) -> Result<String, &'static str> {
    Some(clean(text).to_ascii_lowercase()).filter(|name| is_region(name)).ok_or("a region looks like eu-west-1")
}

/// It needs its unit: a bare 7, read as seconds, would make everything old.
pub fn age(text: &str) -> Result<TimeDelta, &'static str> {
    let age = humantime::parse_duration(clean(text)).ok().and_then(|it| TimeDelta::from_std(it).ok());
    age.filter(|it| *it <= TimeDelta::days(36_500))
        .ok_or("a time looks like 90s, 20m, 12h or 7d, and is at most 100 years")
}

/// A bare number is seconds.
pub fn timeout(text: &str) -> Result<TimeDelta, &'static str> {
    clean(text).parse::<u32>().map_or_else(|_| age(text), |seconds| Ok(TimeDelta::seconds(seconds.into())))
}

#[derive(Clone, Copy, Debug)]
pub enum Since {
    Ago(TimeDelta),
    At(Time),
}

pub fn since(text: &str) -> Result<Since, &'static str> {
    let time =
        clean(text).parse().or(clean(text).parse::<NaiveDate>().map(|day| day.and_time(NaiveTime::MIN).and_utc()));
    time.map(Since::At)
        .or(age(text).map(Since::Ago))
        .map_err(|_| "give a time such as 12h or 7d, or a day such as 2026-01-31")
}

pub fn outcome(text: &str) -> Result<Outcome, &'static str> {
    serde_json::from_value(clean(text).to_lowercase().into())
        .map_err(|_| "it is one of resolved, blocked, gave-up, planned and refused")
}

pub fn url(text: &str) -> Result<String, &'static str> {
    let url = clean(text);
    let host = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
    (!host.is_empty() && !host.contains(' ')).then(|| url.into()).ok_or("an endpoint looks like https://host:port")
}
