//! The deployed janitor: the real intake and engine, fed by a world's events and by their own queue.
//!
//! Each event and each message is a task of its own, so invocations overlap at every call, always in the same order.

mod lambda;
mod services;

use std::cell::RefMut;
use std::rc::Rc;

use chrono::TimeDelta;

use futures::FutureExt;
use futures::executor::{LocalPool, block_on};
use futures::task::LocalSpawnExt;
use janitor_core::Time;
use janitor_core::error::CloudResult;
use janitor_core::intake::{Coverage, Envelope, Handled};
use janitor_core::job::journal::{CallResult, Page};
use janitor_core::job::record::Job;
use janitor_core::job::stored;
use janitor_core::model::name_of;
use janitor_core::ports::{Clock, DeployedJanitor, Patterns};
use janitor_core::report::{Report, RunFlags};
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use lambda::Functions;
pub use lambda::SWEEPER_TIMEOUT;
pub use services::{Limit, Services};

use crate::{ACCOUNT_ID, Account, Change, HOME_REGION, JANITOR_ROLE, Laptop, MemoryFiles, Operator, World, hours};

/// Whatever still runs after this long is a loop.
const SETTLES_WITHIN: TimeDelta = hours(48);
/// So is whatever sends this many messages, and it would use up the memory long before the time.
const MAX_MESSAGES: u64 = 200_000;

pub struct Deployment {
    functions: Rc<Functions>,
    tasks: LocalPool,
    messages: u64,
    events: Vec<Rc<Envelope>>,
    /// The disk of the operator's machine.
    pub files: Rc<MemoryFiles>,
}

impl Deployment {
    /// With the template's defaults.
    pub fn new(account: Account) -> Self {
        Self::with(World::new(account), Settings::default())
    }

    /// Covers all the world's regions. Panics if the janitor ever makes a change that it has not journalled.
    pub fn with(world: World, settings: Settings) -> Self {
        let regions = world.regions().into_iter().collect();
        let coverage = Coverage { account: ACCOUNT_ID.into(), regions, own_role: JANITOR_ROLE.into() };
        let settings = Settings { regions: coverage.regions.clone(), ..settings };
        let (services, files) = (Rc::new(Services::new(world.clone())), Rc::<MemoryFiles>::default());
        let (table, disk) = (services.table.clone(), files.clone());
        world.witness(move |_, change| {
            let by_janitor = table.pages.borrow().values().any(|page| announces(page, change));
            assert!(
                by_janitor || pages_on(&disk).iter().any(|page| announces(page, change)),
                "not journalled first: {change:?}"
            );
        });
        let functions = Rc::new(Functions { world, services, settings, coverage });
        Self { functions, tasks: LocalPool::new(), messages: 0, events: Vec::new(), files }
    }

    pub fn world(&self) -> &World {
        &self.functions.world
    }

    /// The home region. Let go of it before the janitor runs.
    pub fn account(&self) -> RefMut<'_, Account> {
        self.world().account()
    }

    pub fn services(&self) -> &Services {
        &self.functions.services
    }

    /// Every notice so far.
    pub fn reports(&self) -> Vec<Report> {
        self.services().reports.borrow().clone()
    }

    /// Every event that was sent while it ran, whether or not that arrived.
    pub fn events(&self) -> impl Iterator<Item = &Envelope> {
        self.events.iter().map(|event| &**event)
    }

    pub fn jobs(&self) -> Vec<Job> {
        self.services().table.jobs.borrow().values().filter(|job| !job.key.is_follow_up()).cloned().collect()
    }

    /// Has intake alone handle one event, at once. Any message waits for the next run.
    pub fn handle(&self, event: &Envelope) -> CloudResult<Handled> {
        block_on(self.functions.intake(event))
    }

    /// A session in which this janitor is found under the usual name.
    pub fn operator(&self) -> Operator {
        let Functions { world, services, settings, .. } = &*self.functions;
        let deployed = DeployedJanitor {
            other_regions: world.regions().into_iter().filter(|it| it != HOME_REGION).collect(),
            patterns: Patterns {
                stacks: if settings.stack_name_pattern.is_empty() {
                    "*".into()
                } else {
                    settings.stack_name_pattern.clone()
                },
                clusters: settings.cluster_name_pattern.clone(),
                roles: settings.role_name_pattern.clone(),
            },
            store: services.clone(),
        };
        Operator {
            deployed: [((HOME_REGION.into(), RunFlags::USUAL_DEPLOYMENT.into()), deployed)].into(),
            ..Operator::new(world)
        }
    }

    /// On which the command finds this janitor.
    pub fn laptop(&self) -> Laptop {
        Laptop { operator: self.operator(), files: self.files.clone(), ..Laptop::new(self.world()) }
    }

    /// Has an operator run a command after `delay`, beside the janitor. Like a function, it can be killed at any call.
    pub fn run_beside(&self, delay: TimeDelta, laptop: Laptop, line: &str) {
        let (functions, line) = (self.functions.clone(), line.to_owned());
        self.spawn(async move {
            functions.world.sleep(delay).await;
            functions.world.account().note("operator", format!("runs {line}"));
            functions.succeeds(hours(12), Box::pin(laptop.run_beside_others(&line).map(|_| Ok(())))).await;
        });
    }

    /// The same for `fix --yes`, with the flags that stand for these settings.
    pub fn fix(&self, delay: TimeDelta, target: Target, settings: Settings) {
        let command = settings.fix_command(&target, HOME_REGION).expect("a command can name it");
        self.run_beside(delay, self.laptop(), &command.switch("yes").to_string());
    }

    /// The ids of all that the operator's commands have put in their journals.
    pub fn changed_by_command(&self) -> Vec<String> {
        pages_on(&self.files).into_iter().flat_map(|page| page.entries).map(|entry| entry.item.id).collect()
    }

    /// Moves them back to the sweeper's queue, as the manual says to do when their alarm goes off.
    pub fn replay_dead_letters(&self) {
        let letters = self.services().dead_letters.take();
        self.services().sent.borrow_mut().extend(letters.into_iter().map(|it| (it, TimeDelta::zero())));
    }

    pub fn run_for(&mut self, duration: TimeDelta) {
        let end = self.world().now() + duration;
        self.run_until(end);
        self.world().advance_to(end);
    }

    /// Runs until neither the janitor nor AWS has anything left to do.
    pub fn settle(&mut self) {
        self.run_until(self.world().now() + SETTLES_WITHIN);
        assert_eq!(self.world().next_moment(), None, "still busy after {} hours", SETTLES_WITHIN.num_hours());
    }

    fn run_until(&mut self, end: Time) {
        let world = self.world().clone();
        world.set_driven(true);
        loop {
            self.tasks.run_until_stalled();
            if self.start_deliveries() {
                continue;
            }
            match world.next_moment().filter(|time| *time <= end) {
                Some(time) => world.advance_to(time),
                None => break,
            }
        }
        world.set_driven(false);
    }

    /// Returns whether anything had been sent.
    fn start_deliveries(&mut self) -> bool {
        let (events, messages) = (self.world().take_events(), self.services().sent.take());
        let any = !events.is_empty() || !messages.is_empty();
        for event in events.into_iter().map(Rc::new) {
            self.events.push(event.clone());
            for delay in self.world().deliveries_of_event() {
                let (functions, event) = (self.functions.clone(), event.clone());
                self.spawn(async move { functions.deliver_event(&event, delay).await });
            }
        }
        for (job_message, delay) in messages {
            self.messages += 1;
            assert!(self.messages < MAX_MESSAGES, "the messages multiply");
            let (functions, number) = (self.functions.clone(), self.messages);
            self.spawn(async move { functions.deliver_message(job_message, delay, number).await });
        }
        any
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.tasks.spawner().spawn_local(task).expect("the pool lives as long as the deployment");
    }
}

/// The entry must be recent and still open, so that the record of an earlier call cannot stand in for it.
fn announces(page: &Page, change: &Change) -> bool {
    let mut entries = page.entries.iter().filter(|_| change.at - page.at < SWEEPER_TIMEOUT);
    entries.any(|it| it.result == CallResult::Unconfirmed && [&*change.id, name_of(&change.id)].contains(&&*it.item.id))
}

fn pages_on(disk: &MemoryFiles) -> Vec<Page> {
    let files = disk.files.borrow();
    let pages = files.iter().filter(|(path, _)| path.iter().any(|part| part == "journal"));
    pages.map(|(_, text)| stored::open(text).expect("a page opens")).collect()
}
