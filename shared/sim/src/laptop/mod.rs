//! An operator's machine, on which the real command runs against a world.

mod program;
mod script;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;

use async_trait::async_trait;
use clap::Parser;
use itertools::Itertools;
use janitor_commands::args::Cli;
use janitor_commands::console::{Console, Stop};
use janitor_commands::drain::Kubernetes;
use janitor_commands::failure::Failure;
use janitor_commands::guard::Wrapped;
use janitor_commands::invoke::Invocation;
use janitor_commands::machine::Machine;
use janitor_core::ports::{Files, Session};
use janitor_core::report::{Layout, Report, RunFlags};
pub use program::Program;
pub use script::Script;
use serde_json::Value;

use crate::{HOME_REGION, KubeClusters, MemoryFiles, Operator, World};

pub struct Laptop {
    pub operator: Operator,
    /// Any other profile is the same operator.
    pub profiles: BTreeMap<String, Operator>,
    pub files: Rc<MemoryFiles>,
    pub clusters: KubeClusters,
    pub variables: BTreeMap<String, String>,
    pub standard_input: Vec<u8>,
    /// What will be typed at each question. `None` if there is no terminal.
    pub answers: RefCell<Option<VecDeque<String>>>,
    /// Happens while the first question is on the screen.
    pub meanwhile: Cell<Option<Box<dyn FnOnce()>>>,
    pub stop: Stop,
    /// What the next `guard` runs, whatever its words.
    pub script: Cell<Option<Script>>,
    /// All that has been printed and asked since the last run ended.
    pub shown: RefCell<Ran>,
}

#[derive(Clone, Debug, Default)]
pub struct Ran {
    pub status: u8,
    pub stdout: String,
    pub stderr: String,
    pub questions: Vec<String>,
}

impl Laptop {
    const LAYOUT: Layout = Layout { width: 80, most_ids: 4, ..Layout::NOTICE };

    /// With no terminal, no records and no way to any cluster, in an account where no janitor is deployed.
    pub fn new(world: &World) -> Self {
        let (profiles, files, variables, standard_input, answers, meanwhile, stop, script, shown) = Default::default();
        let (operator, clusters) = (Operator::new(world), KubeClusters::default());
        Self { operator, profiles, files, clusters, variables, standard_input, answers, meanwhile, stop, script, shown }
    }

    pub fn answering(&self, answers: &[&str]) -> &Self {
        self.answers.replace(Some(answers.iter().map(ToString::to_string).collect()));
        self
    }

    pub fn guarding(&self, script: Script) -> &Self {
        self.script.set(Some(script));
        self
    }

    /// `line` is as a shell would take it, with or without `eks-janitor` in front.
    pub fn run(&self, line: &str) -> Ran {
        futures::executor::block_on(self.run_beside_others(line))
    }

    pub async fn run_beside_others(&self, line: &str) -> Ran {
        let words = shlex::split(line.trim_start_matches("eks-janitor ")).expect("the quotes are closed");
        let status = match Cli::try_parse_from(["eks-janitor".to_owned()].into_iter().chain(words)) {
            Ok(cli) => Invocation { machine: self, global: &cli.global }
                .run(&cli.command)
                .await
                .expect("the command needs only the ports"),
            Err(error) => Err(Failure::new(error.to_string(), "")),
        };
        let status = status.inspect_err(|it| self.tell(&format!("error: {}\n{}\n", it.cause, it.remedy))).unwrap_or(2);
        Ran { status, ..self.shown.take() }
    }
}

impl Ran {
    /// All that was printed, on one line, so that a test need not know where it wraps.
    pub fn words(&self) -> String {
        self.stderr.split_whitespace().chain(self.stdout.split_whitespace()).join(" ")
    }

    #[track_caller]
    pub fn assert(&self, status: u8, parts: &[&str]) -> &Self {
        let missing = parts.iter().filter(|it| !self.words().contains(**it)).collect_vec();
        assert!(
            self.status == status && missing.is_empty(),
            "status {}, and missing: {missing:?}\n{}{}",
            self.status,
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn assert_lacks(&self, parts: &[&str]) -> &Self {
        let found = parts.iter().filter(|it| self.words().contains(**it)).collect_vec();
        assert!(found.is_empty(), "it says {found:?}\n{}{}", self.stderr, self.stdout);
        self
    }

    /// For a run with `--json`. The guard prints that last on standard error.
    #[track_caller]
    pub fn json(&self) -> Value {
        let text = if self.stdout.is_empty() {
            &self.stderr[self.stderr.rfind("{\n  \"version\"").unwrap_or(0)..]
        } else {
            &self.stdout
        };
        serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}\n{}{}", self.stderr, self.stdout))
    }

    #[track_caller]
    pub fn reports(&self) -> Vec<Report> {
        let json = self.json();
        serde_json::from_value(json.get("reports").cloned().unwrap_or(Value::Array(vec![json])))
            .expect("they are reports")
    }

    /// The last `eks-janitor` command that was printed for a person to run.
    pub fn last_command(&self) -> Option<String> {
        self.stderr
            .lines()
            .chain(self.stdout.lines())
            .rfind(|it| it.starts_with("  ") && it.trim().starts_with("eks-janitor "))
            .map(|it| it.trim().into())
    }
}

#[async_trait(?Send)]
impl Machine for Laptop {
    async fn sign_in(&self, flags: &RunFlags, region: Option<&str>) -> Result<(Rc<dyn Session>, String), Failure> {
        let operator = flags.profile.as_ref().and_then(|it| self.profiles.get(it)).unwrap_or(&self.operator);
        Ok((Rc::new(operator.clone()), region.unwrap_or(HOME_REGION).into()))
    }

    async fn profile_names(&self) -> Vec<String> {
        self.profiles.keys().cloned().collect()
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    fn files(&self) -> &dyn Files {
        &*self.files
    }

    fn kubernetes(&self) -> &dyn Kubernetes {
        &self.clusters
    }

    fn console(&self) -> &dyn Console {
        self
    }

    fn standard_input(&self) -> Box<dyn io::Read> {
        Box::new(io::Cursor::new(self.standard_input.clone()))
    }

    fn print(&self, text: &str) -> io::Result<()> {
        self.shown.borrow_mut().stdout.push_str(text);
        Ok(())
    }

    fn layout(&self) -> Layout {
        Self::LAYOUT
    }

    fn catch_signals(&self) -> io::Result<Stop> {
        Ok(self.stop.clone())
    }

    fn wrap(&self) -> io::Result<Box<dyn Wrapped>> {
        Ok(Box::new(self.script.take().expect("a guard needs a script")))
    }
}

impl Console for Laptop {
    fn layout(&self) -> Layout {
        Self::LAYOUT
    }

    fn tell(&self, text: &str) {
        self.shown.borrow_mut().stderr.push_str(text);
    }

    fn status(&self, line: &str) {
        if !self.shown.borrow().stderr.ends_with(&format!("{line}\n")) {
            self.tell(&format!("{line}\n"));
        }
    }

    fn busy(&self, _line: &str) {}

    fn can_ask(&self) -> bool {
        self.answers.borrow().is_some()
    }

    fn ask(&self, question: &str, _within: Option<std::time::Duration>) -> String {
        if let Some(action) = self.meanwhile.take() {
            action();
        }
        self.shown.borrow_mut().questions.push(question.into());
        let answer = self.answers.borrow_mut().as_mut().and_then(VecDeque::pop_front);
        answer.unwrap_or_else(|| panic!("unexpected: {question}\n{}", self.shown.borrow().stderr))
    }
}
