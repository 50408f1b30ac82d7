//! An operator who answers from a script.

use std::cell::RefCell;

use eks_janitor::account::Account;
use eks_janitor::failure::Failure;
use eks_janitor::fix::{Consent, Fixed, Operator, Stop, Work};
use janitor_core::intake::TargetSpec;
use janitor_core::report::Layout;

pub struct Scripted {
    consent: Consent,
    answers: Vec<bool>,
    /// Happens while the first question is on the screen.
    pub meanwhile: Box<dyn Fn()>,
    pub stop: Stop,
    pub questions: RefCell<Vec<String>>,
    pub screen: RefCell<String>,
}

impl Scripted {
    pub fn new(consent: Consent, answers: &[bool]) -> Self {
        let (questions, screen) = Default::default();
        Self { consent, answers: answers.into(), meanwhile: Box::new(|| {}), stop: Stop::default(), questions, screen }
    }

    pub fn with_yes() -> Self {
        Self::new(Consent::Given, &[])
    }

    pub fn answering(answers: &[bool]) -> Self {
        Self::new(Consent::Askable, answers)
    }

    pub async fn fix(&self, account: &Account<'_>, named: Option<&TargetSpec>) -> Result<Fixed, Failure> {
        Work::find(account, named).await?.run(account, self, &self.stop).await
    }
}

impl Operator for Scripted {
    fn consent(&self) -> Consent {
        self.consent
    }

    fn layout(&self) -> Layout {
        crate::NARROW
    }

    fn tell(&self, text: &str) {
        self.screen.borrow_mut().push_str(text);
    }

    fn status(&self, line: &str) {
        self.tell(&format!("{line}\n"));
    }

    fn confirms(&self, question: &str) -> bool {
        let mut questions = self.questions.borrow_mut();
        if questions.is_empty() {
            (self.meanwhile)();
        }
        questions.push(question.into());
        *self.answers.get(questions.len() - 1).unwrap_or_else(|| panic!("unexpected: {question}"))
    }
}
