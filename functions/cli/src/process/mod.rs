//! The real command. It stays in the guard's process group and keeps the guard's input, so the keyboard and job control
//! treat it as they would with no guard. The guard passes on just those signals that have not reached it already.
//!
//! Only its output goes through the guard: `stream` copies that, and `listener` reads it.

mod listener;
mod stream;
mod tree;
mod witness;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fs, io, thread};

use async_trait::async_trait;
use janitor_commands::guard::{RunState, Wrapped};
use janitor_core::output::Output;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::{Cause, Origin};
use tokio::sync::watch;

use listener::Listener;
use witness::Witness;

const INTERRUPTIONS: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// `timeout` and some CI runners signal the guard first, and its group just after.
const ONE_SENDING_TAKES: Duration = Duration::from_millis(100);
/// After an interruption, the guard waits no longer than this for somebody to take the command's last output.
const LAST_OUTPUT_TAKES_AT_MOST: Duration = Duration::from_secs(2);

pub struct Process(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// This is `None` once the command has been waited for, because its id may then be another process's.
    child: Mutex<Option<Child>>,
    /// The listener to the latest run.
    listener: Mutex<Option<Arc<Listener>>>,
    state: watch::Sender<RunState>,
}

impl Process {
    /// From now on the guard survives the signals that are meant for the command.
    pub fn new() -> io::Result<Self> {
        let caught = INTERRUPTIONS.into_iter().chain([SIGUSR1, SIGUSR2, SIGCHLD, SIGWINCH]);
        let signals = SignalsInfo::new(caught.filter(|it| *it != SIGHUP || !ignores_hangups()))?;
        let (shared, witness) = (Arc::<Shared>::default(), Witness::start().ok());
        let process = Self(shared.clone());
        thread::Builder::new().spawn(move || shared.attend(signals, witness))?;
        Ok(process)
    }
}

/// A thread that has panicked must not take the others with it, since the command would then lose its output.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As under `nohup`. The command inherits that only if the guard sets no handler.
fn ignores_hangups() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

#[async_trait(?Send)]
impl Wrapped for Process {
    fn start(&self, words: &[OsString]) -> io::Result<()> {
        let mut child = locked(&self.0.child);
        if self.state().interruption.is_some() {
            return Ok(());
        }
        let mut command = Command::new(&words[0]);
        // The AWS CLI's pager would look for its keys on the pseudo-terminal, which has no keyboard.
        command.args(&words[1..]).env("AWS_PAGER", env::var_os("AWS_PAGER").unwrap_or_default());
        let state = self.0.state.clone();
        let listener = Listener::attach(&mut command, move || state.send_modify(|it| it.output_version += 1))?;
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", words[0].display()));
        *child = Some(command.spawn().map_err(named)?);
        *locked(&self.0.listener) = Some(listener);
        self.0.state.send_modify(|it| (it.runs, it.ending) = (it.runs + 1, None));
        Ok(())
    }

    fn output(&self) -> Output {
        self.0.listener().map(|listener| listener.output()).unwrap_or_default()
    }

    fn state(&self) -> RunState {
        *self.0.state.borrow()
    }

    async fn changes_from(&self, known: RunState) {
        // This cannot fail while `self` holds the sender.
        let _ = self.0.state.subscribe().wait_for(|state| *state != known).await;
    }
}

impl Shared {
    fn listener(&self) -> Option<Arc<Listener>> {
        locked(&self.listener).clone()
    }

    /// Runs on a thread of its own, so that no look at AWS can hold a signal up.
    fn attend(&self, mut signals: SignalsInfo<WithOrigin>, mut witness: Option<Witness>) {
        loop {
            let mut received = self.those_for_command(signals.wait());
            if !received.is_empty() {
                self.note_interruption(&received);
                thread::sleep(ONE_SENDING_TAKES);
                let hit_group = witness.as_mut().is_some_and(|it| !it.answers());
                if hit_group {
                    witness = Witness::start().ok();
                }
                received.extend(self.those_for_command(signals.pending()));
                self.note_interruption(&received);
                self.pass_on(&received, hit_group);
            }
            self.note_ending();
        }
    }

    /// Deals with a change in the window's size, and returns the signals that are meant for the command.
    fn those_for_command(&self, received: impl Iterator<Item = Origin>) -> Vec<Origin> {
        let (resizes, others): (Vec<_>, Vec<_>) = received.partition(|it| it.signal == SIGWINCH);
        if !resizes.is_empty() && self.listener().is_some_and(|listener| listener.resize()) {
            // The command has had this signal already, but may have asked for the size before it was copied.
            let child = locked(&self.child);
            for (pid, _) in child.iter().flat_map(|child| tree::whole_of(Pid::from_child(child))) {
                let _ = kill_process(pid, Signal::WINCH);
            }
        }
        others.into_iter().filter(|it| it.signal != SIGCHLD).collect()
    }

    fn note_interruption(&self, received: &[Origin]) {
        let first = received.iter().map(|it| it.signal).find(|it| INTERRUPTIONS.contains(it));
        self.state.send_modify(|it| it.interruption = it.interruption.or(first));
    }

    fn pass_on(&self, received: &[Origin], hit_group: bool) {
        let child = locked(&self.child);
        let Some(command) = child.as_ref().map(Pid::from_child) else { return };
        // A key goes to the whole group, even one that a shell survives. A hangup may go to the session's leader alone.
        let is_key = |it: &Origin| it.cause == Cause::Kernel && it.signal != SIGHUP;
        for (pid, is_in_group) in tree::whole_of(command) {
            // Any other signal is a message to the command alone, and would end what does not expect it.
            let is_for_it = |it: &&Origin| pid == command || INTERRUPTIONS.contains(&it.signal);
            let missed = received.iter().filter(is_for_it).filter(|it| !(is_in_group && (hit_group || is_key(it))));
            for signal in
                missed.map(|it| it.signal).collect::<BTreeSet<_>>().into_iter().filter_map(Signal::from_named_raw)
            {
                // It fails for a process that has ended or has another user's id, which the sender could not signal either.
                let _ = kill_process(pid, signal);
            }
        }
    }

    /// A run has ended only once all its output has been passed on and read. A slow reader of the guard's output can
    /// make that take long, so another thread waits for it.
    fn note_ending(&self) {
        let mut child = locked(&self.child);
        let Some(status) = child.as_mut().and_then(|it| it.try_wait().ok()?) else { return };
        *child = None;
        let (listener, state) = (self.listener(), self.state.clone());
        thread::spawn(move || {
            let is_behind = || listener.as_ref().is_some_and(|it| !it.catch_up(LAST_OUTPUT_TAKES_AT_MOST));
            while is_behind() && state.borrow().interruption.is_none() {}
            state.send_modify(|it| it.ending = Some(status));
        });
    }
}
