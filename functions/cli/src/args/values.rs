//! Flag values, as people type and paste them.

use chrono::TimeDelta;

/// Without what a paste or a file saved on Windows leaves around a value.
pub fn clean(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

pub fn trimmed(text: &str) -> Result<String, &'static str> {
    Some(clean(text)).filter(|text| !text.is_empty()).map(str::to_owned).ok_or("it is empty")
}

/// A region goes into host names, so nothing else may pass for one.
pub fn region(text: &str) -> Result<String, &'static str> {
    let name = clean(text).to_ascii_lowercase();
    let is_well_formed = name.len() <= 40
        && name.split('-').count() >= 3
        && name.split('-').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric()))
        && name.ends_with(|c: char| c.is_ascii_digit());
    is_well_formed.then_some(name).ok_or("a region looks like eu-west-1")
}

/// Seconds, or a number with `s`, `m` or `h`.
pub fn duration(text: &str) -> Result<TimeDelta, &'static str> {
    let text = clean(text);
    let units = [("s", 1), ("m", 60), ("h", 3600)].into_iter();
    let (number, unit) =
        units.filter_map(|(sign, unit)| Some((text.strip_suffix(sign)?, unit))).next().unwrap_or((text, 1));
    let duration = number.parse::<u32>().ok().map(|number| TimeDelta::seconds(i64::from(number) * unit));
    let is_in_range = |it: &TimeDelta| (TimeDelta::seconds(1)..=TimeDelta::hours(24)).contains(it);
    duration.filter(is_in_range).ok_or("a time looks like 90s, 20m or 1h, and is from a second to 24 hours")
}

pub fn url(text: &str) -> Result<String, &'static str> {
    let url = clean(text);
    let host = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
    (!host.is_empty() && !host.contains(' ')).then(|| url.into()).ok_or("an endpoint looks like https://host:port")
}
