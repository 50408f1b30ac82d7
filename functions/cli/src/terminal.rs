//! The terminal, or the log that stands in for one. All but a command's result goes to standard error.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use console::{Style, Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use janitor_commands::console::Console;
use janitor_commands::failure::Failure;
use janitor_core::report::{Layout, Status, paragraph};
use janitor_core::text::plain;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const FEW_IDS: usize = 4;
const KEYBOARD: &str = "/dev/tty";

pub struct Terminal {
    most_ids: usize,
    /// Standard input holds a command's input, and no answers.
    pub has_given_input_away: Cell<bool>,
    spinner: RefCell<Option<ProgressBar>>,
    last_status: RefCell<String>,
}

impl Terminal {
    pub fn new(verbose: bool) -> Self {
        let (has_given_input_away, spinner, last_status) = Default::default();
        Self { most_ids: if verbose { usize::MAX } else { FEW_IDS }, has_given_input_away, spinner, last_status }
    }

    pub fn layout_of_stdout(&self) -> Layout {
        let paint = |status, label: &str| colour(status).apply_to(label).to_string();
        Layout { width: width_of(&Term::stdout()), most_ids: self.most_ids, paint }
    }

    /// Not wrapped, so that a search of a log finds the whole message.
    pub fn complain(&self, failure: &Failure) {
        let lead = style("error:").for_stderr().red().bold();
        self.tell(&format!("{lead} {}\n{}\n", plain(&failure.cause), plain(&failure.remedy)));
    }

    pub fn end_spinner(&self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}

impl Console for Terminal {
    fn layout(&self) -> Layout {
        let paint = |status, label: &str| colour(status).for_stderr().apply_to(label).to_string();
        Layout { width: width_of(&Term::stderr()), most_ids: self.most_ids, paint }
    }

    /// If that fails, there is nowhere to say so.
    fn tell(&self, text: &str) {
        self.end_spinner();
        let _ = io::stderr().write_all(text.as_bytes());
    }

    /// A log has no line to redraw, so it gets each new status once.
    fn status(&self, line: &str) {
        if io::stderr().is_terminal() {
            self.busy(line);
        } else if self.last_status.replace(line.into()) != line {
            self.tell(&paragraph("", line, self.layout()));
        }
    }

    fn busy(&self, line: &str) {
        let start = || {
            let style =
                ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("the template is well-formed");
            let spinner = ProgressBar::new_spinner().with_style(style);
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        };
        self.spinner.borrow_mut().get_or_insert_with(start).set_message(plain(line));
    }

    fn can_ask(&self) -> bool {
        let has_keyboard =
            io::stdin().is_terminal() || (self.has_given_input_away.get() && File::open(KEYBOARD).is_ok());
        has_keyboard && io::stderr().is_terminal()
    }

    fn ask(&self, question: &str, within: Option<Duration>) -> String {
        self.tell(&format!("{}: ", plain(question)));
        let keyboard = if io::stdin().is_terminal() {
            io::stdin().as_fd().try_clone_to_owned().map(File::from)
        } else {
            File::open(KEYBOARD)
        };
        keyboard.and_then(|it| read_line(it, within)).inspect_err(|_| self.tell("\n")).unwrap_or_default()
    }
}

/// A whole line, so that no stray key can mean yes. A signal ends the wait with an error, so Ctrl-C means no.
fn read_line(keyboard: File, within: Option<Duration>) -> io::Result<String> {
    let (began, mut line) = (Instant::now(), String::new());
    let a_moment = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
    while poll(&mut [PollFd::new(&keyboard, PollFlags::IN)], Some(&a_moment))? == 0 {
        if within.is_some_and(|it| began.elapsed() >= it) {
            return Err(io::ErrorKind::TimedOut.into());
        }
    }
    BufReader::new(keyboard).read_line(&mut line).map(|_| line)
}

fn width_of(terminal: &Term) -> usize {
    terminal.size_checked().map_or(Layout::NOTICE.width, |(_, columns)| usize::from(columns).clamp(40, 120))
}

fn colour(status: Status) -> Style {
    match status {
        Status::Removed | Status::Detached | Status::Retried | Status::Changed | Status::WouldRemove => {
            Style::new().green()
        }
        Status::Waiting => Style::new().yellow(),
        Status::Kept => Style::new().red().bold(),
    }
}
