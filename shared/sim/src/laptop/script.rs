//! A command for the guard to run, on virtual time.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;

use async_trait::async_trait;
use chrono::TimeDelta;
use janitor_commands::guard::{RunState, Wrapped};
use janitor_core::Time;
use janitor_core::output::{Output, Reader};
use janitor_core::ports::Clock;

use crate::{Account, Destroy, World};

const SIGINT: i32 = 2;

/// Gets the number of the run.
type Begins = Box<dyn Fn(&mut Account, u32)>;
/// Gets the number of the run and how long that has taken. Returns its exit status once it is over, or the negative of
/// the signal that ended it.
type Ends = Box<dyn Fn(u32, TimeDelta) -> Option<i32>>;

pub struct Script {
    world: World,
    begins: Begins,
    ends: Ends,
    interrupted_after: Option<TimeDelta>,
    began: Cell<Time>,
    state: Cell<RunState>,
    /// Reads what the account's tools print during a run. `None` for a script that hides their output.
    reader: Option<RefCell<Reader>>,
    /// The words of each run.
    pub started: Rc<RefCell<Vec<Vec<OsString>>>>,
}

impl Script {
    pub fn new(
        world: &World,
        begins: impl Fn(&mut Account, u32) + 'static,
        ends: impl Fn(u32, TimeDelta) -> Option<i32> + 'static,
    ) -> Self {
        let (begins, ends, began) = (Box::new(begins), Box::new(ends), world.now().into());
        Self {
            world: world.clone(),
            begins,
            ends,
            interrupted_after: None,
            began,
            state: Cell::default(),
            reader: None,
            started: Rc::default(),
        }
    }

    /// The script passes on what its tools print.
    #[must_use]
    pub fn printing(self) -> Self {
        Self { reader: Some(RefCell::default()), ..self }
    }

    /// Deletes the nodegroups' stacks and then the cluster's, which comes last, as `eksctl delete cluster` does.
    pub fn eksctl(world: &World, cluster: &str, stacks: &[&str], waits: bool) -> Self {
        let (cluster, stacks) = (cluster.to_owned(), stacks.iter().map(ToString::to_string).collect::<Vec<_>>());
        Self::of_destroy(world, move |aws| aws.eksctl_delete_cluster(&cluster, &stacks, waits)).printing()
    }

    /// Deletes what is left of these, in order. Each is given by CloudFormation's type name and its id.
    pub fn terraform(world: &World, resources: &[(&str, &str)]) -> Self {
        let resources: Vec<_> = resources.iter().map(|(kind, id)| (kind.to_string(), id.to_string())).collect();
        Self::of_destroy(world, move |aws| {
            let left = resources.iter().filter(|(_, id)| aws.exists(id)).map(|(kind, id)| (&**kind, &**id));
            aws.destroy(&left.collect::<Vec<_>>());
        })
    }

    /// `begin` adds one to the account's destroys, and the run ends as that one does.
    fn of_destroy(world: &World, begin: impl Fn(&mut Account) + 'static) -> Self {
        let (seen, number) = (world.clone(), Rc::new(Cell::new(0)));
        let its_number = number.clone();
        let begins = move |aws: &mut Account, _| {
            number.set(aws.destroys().len());
            begin(aws);
        };
        Self::new(world, begins, move |_, _| match seen.account().destroys()[its_number.get()] {
            Destroy::Running => None,
            Destroy::Cancelled => Some(-SIGINT),
            ended => Some((ended == Destroy::Failed).into()),
        })
    }

    /// The guard itself gets Ctrl-C, this long into a run.
    #[must_use]
    pub fn interrupted_after(self, time: TimeDelta) -> Self {
        Self { interrupted_after: Some(time), ..self }
    }
}

#[async_trait(?Send)]
impl Wrapped for Script {
    fn start(&self, words: &[OsString]) -> io::Result<()> {
        if self.state.get().interruption.is_none() {
            self.started.borrow_mut().push(words.into());
            if let Some(reader) = &self.reader {
                reader.take();
                self.world.account().printed.clear();
            }
            let runs = self.state.get().runs + 1;
            self.state.set(RunState { runs, ..RunState::default() });
            self.began.set(self.world.now());
            (self.begins)(&mut self.world.account(), runs);
        }
        Ok(())
    }

    fn output(&self) -> Output {
        let Some(reader) = &self.reader else { return Output::default() };
        let printed = std::mem::take(&mut self.world.account().printed);
        reader.borrow_mut().feed(printed.as_bytes());
        reader.borrow_mut().so_far()
    }

    fn state(&self) -> RunState {
        let (mut state, took) = (self.state.get(), self.world.now() - self.began.get());
        if state.is_running() {
            state.ending =
                (self.ends)(state.runs, took).map(|it| ExitStatus::from_raw(if it < 0 { -it } else { it << 8 }));
        }
        state.interruption =
            state.interruption.or(self.interrupted_after.filter(|after| took >= *after).map(|_| SIGINT));
        self.state.set(state);
        state
    }

    /// The guard sees a change at its next poll.
    async fn changes_from(&self, _known: RunState) {
        std::future::pending().await
    }
}
