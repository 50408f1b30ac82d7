//! The real machine: AWS, Kubernetes, the disk, the terminal and signals.

use std::io::{self, Write};
use std::rc::Rc;

use async_trait::async_trait;
use etcetera::base_strategy::{BaseStrategy, Xdg};
use janitor_commands::console::{Console, Stop};
use janitor_commands::drain::Kubernetes;
use janitor_commands::failure::Failure;
use janitor_commands::guard::Wrapped;
use janitor_commands::machine::Machine;
use janitor_commands::records::Disk;
use janitor_core::ports::{Files, Session};
use janitor_core::report::{Layout, RunFlags};
use janitor_kube::KubeRs;
use tokio::signal::unix::{SignalKind, signal};

use crate::process::Process;
use crate::sign_in::sign_in;
use crate::terminal::Terminal;

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;
/// A program that gives credentials may wait for ever, and must not hold a guarded command up.
const SIGNING_IN_TAKES_AT_MOST: std::time::Duration = std::time::Duration::from_secs(180);

pub struct ThisMachine {
    pub terminal: Terminal,
    disk: Disk,
}

impl ThisMachine {
    pub fn new(verbose: bool) -> Self {
        let records = Xdg::new().ok().and_then(|it| it.state_dir()).map(|it| it.join("eks-janitor"));
        Self { terminal: Terminal::new(verbose), disk: Disk(records) }
    }
}

#[async_trait(?Send)]
impl Machine for ThisMachine {
    async fn sign_in(&self, flags: &RunFlags, region: Option<&str>) -> Result<(Rc<dyn Session>, String), Failure> {
        let (session, region) = tokio::time::timeout(SIGNING_IN_TAKES_AT_MOST, sign_in(flags, region))
            .await
            .map_err(|_| Failure::too_slow())??;
        Ok((Rc::new(session), region))
    }

    async fn profile_names(&self) -> Vec<String> {
        janitor_aws::profile_names().await
    }

    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn files(&self) -> &dyn Files {
        &self.disk
    }

    fn kubernetes(&self) -> &dyn Kubernetes {
        &KubeRs
    }

    fn console(&self) -> &dyn Console {
        &self.terminal
    }

    fn standard_input(&self) -> Box<dyn io::Read> {
        self.terminal.has_given_input_away.set(true);
        Box::new(io::stdin())
    }

    fn print(&self, text: &str) -> io::Result<()> {
        self.terminal.end_spinner();
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
    }

    fn layout(&self) -> Layout {
        self.terminal.layout_of_stdout()
    }

    /// The first signal asks for a stop, and the second ends the process. CI systems cancel a job with either.
    fn catch_signals(&self) -> io::Result<Stop> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let stop = Stop::default();
        let asker = stop.clone();
        tokio::task::spawn(async move {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            asker.ask();
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            eprintln!("\nEnded at once. `eks-janitor history` lists every call that may have been made.");
            std::process::exit(INTERRUPTED);
        });
        Ok(stop)
    }

    fn wrap(&self) -> io::Result<Box<dyn Wrapped>> {
        Ok(Box::new(Process::new()?))
    }
}
