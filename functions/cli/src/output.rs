//! Results go to stdout, as text or JSON, and everything else to stderr.

use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{ContentArrangement, Table, presets};
use console::{Style, Term, style};
use indicatif::{ProgressBar, ProgressStyle};
pub use janitor_core::report::paragraph;
use janitor_core::report::{Layout, Status};
use janitor_core::text::plain;
use serde::Serialize;

use crate::failure::Failure;

const FEW_IDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clear,
    InTheWay,
}

impl Exit {
    pub fn in_the_way_if(condition: bool) -> Self {
        if condition { Self::InTheWay } else { Self::Clear }
    }
}

/// What a command found. Its serialised form is what `--json` prints.
pub trait Answer: Serialize {
    fn text(&self, layout: Layout) -> String;

    /// An error if the answer is only partial.
    fn exit(&self) -> Result<Exit, Failure>;
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub layout: Layout,
}

impl Output {
    pub fn new(json: bool, verbose: bool) -> Self {
        let most_ids = if verbose { usize::MAX } else { FEW_IDS };
        let paint = |status, label: &str| colour(status).apply_to(label).to_string();
        Self { json, layout: Layout { width: width_of(&Term::stdout()), most_ids, paint } }
    }

    pub fn show(self, answer: &impl Answer) -> Result<Exit, Failure> {
        print(&if self.json { json(answer) } else { answer.text(self.layout) })?;
        answer.exit()
    }
}

/// The same layout for stderr, which may be a terminal when stdout is not.
pub fn on_stderr(layout: Layout) -> Layout {
    let paint = |status, label: &str| colour(status).for_stderr().apply_to(label).to_string();
    Layout { width: width_of(&Term::stderr()), paint, ..layout }
}

fn width_of(terminal: &Term) -> usize {
    terminal.size_checked().map_or(Layout::NOTICE.width, |(_, columns)| usize::from(columns).clamp(40, 120))
}

fn colour(status: Status) -> Style {
    match status {
        Status::Removed | Status::Detached | Status::Retried | Status::WouldRemove => Style::new().green(),
        Status::Waiting => Style::new().yellow(),
        Status::Kept => Style::new().red().bold(),
    }
}

/// JSON escapes only the first 32 control characters, and a terminal obeys others too.
pub fn json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("answers have only strings as keys");
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        match c > '~' && plain(&c.to_string()).len() != c.len_utf8() {
            true => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| safe.push_str(&format!("\\u{unit:04x}"))),
            false => safe.push(c),
        }
    }
    safe + "\n"
}

/// A reader that has seen enough, as `head` has, is no error.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("the result could not be written: {error}"), "Send the output somewhere else."))
        }
        _ => Ok(()),
    }
}

/// Writes to stderr. If that fails, there is nowhere to say so.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn warn(text: &str) {
    note(&format!("{} {}\n", style("warning:").for_stderr().yellow().bold(), plain(text)));
}

pub fn complain(failure: &Failure) {
    // Not wrapped, so that a search of a log finds the whole message.
    let lead = style("error:").for_stderr().red().bold();
    note(&format!("{lead} {}\n{}\n", plain(&failure.cause), plain(&failure.remedy)));
}

/// Columns with no borders, fitted to the width.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>, layout: Layout) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(u16::try_from(layout.width).unwrap_or(u16::MAX)).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

/// Drawn only on a terminal, and cleared when it is dropped.
pub fn spinner(message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("the template is well-formed");
    let spinner = ProgressBar::new_spinner().with_style(style).with_message(plain(message));
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

pub async fn while_showing<T>(message: &str, work: impl Future<Output = T>) -> T {
    let spinner = spinner(message);
    let result = work.await;
    spinner.finish_and_clear();
    result
}
