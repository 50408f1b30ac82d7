//! An operator's command, which runs beside the deployed janitor and keeps its journal on the terminal.

use std::cell::RefCell;
use std::rc::Rc;

use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::engine::EngineHooks;
use janitor_core::model::name_of;
use janitor_core::plan::Plan;
use janitor_core::ports::Clock;
use janitor_core::report::Item;
use janitor_core::settings::Settings;
use janitor_core::target::Target;

use super::lambda::Functions;
use crate::{Change, World, hours, minutes};

/// For this long the operator lets it wait.
const PATIENCE: TimeDelta = minutes(12);

/// The id of each thing that a command was about to change, and when it said so.
#[derive(Clone, Default)]
pub(super) struct Printed(Rc<RefCell<Vec<(Time, String)>>>);

impl Printed {
    pub fn ids(&self) -> Vec<String> {
        self.0.borrow().iter().map(|(_, id)| id.clone()).collect()
    }

    pub fn has_just_named(&self, change: &Change) -> bool {
        let lines = self.0.borrow();
        let mut recent = lines.iter().filter(|(at, _)| change.at - *at < TimeDelta::seconds(1));
        recent.any(|(_, id)| *id == change.id || id == name_of(&change.id))
    }
}

struct Terminal<'a> {
    world: &'a World,
    stops_waiting_at: Time,
    printed: Printed,
}

impl EngineHooks for Terminal<'_> {
    fn keeps_waiting(&self, _plan: &Plan) -> bool {
        self.world.now() < self.stops_waiting_at
    }

    fn about_to_change(&self, items: &[Item]) {
        self.printed.0.borrow_mut().extend(items.iter().map(|it| (self.world.now(), it.id.clone())));
    }
}

/// Like a function, it can be killed at any call.
pub(super) async fn fix(functions: &Functions, target: &Target, settings: Settings, printed: Printed) {
    let world = functions.world.beside(functions.services.table.clone());
    world.account().note("operator", format!("runs fix for {}", target.title()));
    let terminal = Terminal { world: &world, stops_waiting_at: world.now() + PATIENCE, printed };
    let settings = Settings { operator: true, ..settings };
    functions.succeeds(hours(1), Box::pin(world.local(&settings).run(target, &terminal))).await;
}
