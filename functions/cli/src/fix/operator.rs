//! The person who runs `fix`: shown the plan and the progress, and asked.

use std::cell::RefCell;
use std::io::{self, IsTerminal};

use dialoguer::Input;
use indicatif::ProgressBar;
use janitor_core::report::Layout;
use janitor_core::text::plain;

use crate::output::{self, note, paragraph};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// `--yes`.
    Given,
    Askable,
    /// There is no terminal to ask on.
    Unobtainable,
}

pub trait Operator {
    fn consent(&self) -> Consent;
    fn layout(&self) -> Layout;
    /// Text that stays on the screen.
    fn tell(&self, text: &str);
    /// What is going on now, in one line.
    fn status(&self, line: &str);
    /// Called only if consent is askable.
    fn confirms(&self, question: &str) -> bool;
}

pub struct Terminal {
    consent: Consent,
    layout: Layout,
    spinner: RefCell<Option<ProgressBar>>,
}

impl Terminal {
    pub fn new(yes: bool, layout: Layout) -> Self {
        let consent = match (yes, io::stdin().is_terminal() && io::stderr().is_terminal()) {
            (true, _) => Consent::Given,
            (false, true) => Consent::Askable,
            (false, false) => Consent::Unobtainable,
        };
        Self { consent, layout: output::on_stderr(layout), spinner: RefCell::default() }
    }

    fn end_spinner(&self) {
        self.spinner.take().inspect(|spinner| spinner.finish_and_clear());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.end_spinner();
    }
}

impl Operator for Terminal {
    fn consent(&self) -> Consent {
        self.consent
    }

    fn layout(&self) -> Layout {
        self.layout
    }

    fn tell(&self, text: &str) {
        match &*self.spinner.borrow() {
            Some(spinner) => spinner.suspend(|| note(text)),
            None => note(text),
        }
    }

    fn status(&self, line: &str) {
        let mut spinner = self.spinner.borrow_mut();
        let spinner = spinner.get_or_insert_with(|| output::spinner(""));
        // A log has no line to redraw, so it gets each new status once.
        if spinner.is_hidden() && spinner.message() != plain(line) {
            note(&paragraph("", line, self.layout));
        }
        spinner.set_message(plain(line));
    }

    /// A whole line is read, so that no stray key can mean yes. Ctrl-C is an error here, and so means no.
    fn confirms(&self, question: &str) -> bool {
        self.end_spinner();
        let answer = Input::<String>::new().with_prompt(format!("{question} [y/N]")).allow_empty(true).interact_text();
        if answer.is_err() {
            note("\n");
        }
        answer.is_ok_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}
