//! Flag values, as people type and paste them.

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

pub fn url(text: &str) -> Result<String, &'static str> {
    let url = clean(text);
    let host = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
    (!host.is_empty() && !host.contains(' ')).then(|| url.into()).ok_or("an endpoint looks like https://host:port")
}
