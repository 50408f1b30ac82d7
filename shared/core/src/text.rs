//! Keeps text from the account as text: in a notice, in a terminal and in a printed command.

use std::fmt;

/// Escapes whatever could start a new line, move a cursor or reorder what a reader sees.
pub fn plain(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let invisible =
            matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || invisible { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

pub fn shorten(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// `1 thing`, `2 things`.
pub fn count(n: usize, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}

/// A shell command that can be pasted: every value is quoted, and none can pass for a flag.
pub struct Command(String);

impl Command {
    /// `words` is our own text, such as `ec2 describe-instances`.
    pub fn aws(words: &str, region: &str) -> Self {
        Self::new(&format!("aws {words}")).flag("region", region)
    }

    pub fn new(words: &str) -> Self {
        Self(words.to_owned())
    }

    #[must_use]
    pub fn flag(self, name: &str, value: &str) -> Self {
        let value = plain(value);
        let quoted = shlex::try_quote(&value).expect("`plain` leaves no NUL");
        let joint = if value.starts_with('-') { '=' } else { ' ' };
        Self(format!("{} --{name}{joint}{quoted}", self.0))
    }

    #[must_use]
    pub fn switch(self, name: &str) -> Self {
        Self(format!("{} --{name}", self.0))
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(plain("a\r\nb\u{1b}[2J\u{202e}é"), r"a\r\nb\u{1b}[2J\u{202e}é");
    }

    #[test]
    fn a_value_stays_one_word_of_a_command() {
        for value in ["a b", "$(reboot)", "x'; ls #", "`id`", "*", ""] {
            let command = Command::new("tool").flag("name", value).to_string();
            assert_eq!(shlex::split(&command).unwrap(), ["tool", "--name", value]);
        }
        assert_eq!(Command::new("tool").flag("name", "--yes").to_string(), "tool --name=--yes");
    }

    #[test]
    fn shortening_respects_character_boundaries() {
        assert_eq!(shorten("ééé", 2), "éé...");
        assert_eq!(shorten("éé", 2), "éé");
    }
}
