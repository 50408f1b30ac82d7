//! Whether an operator who is asked to confirm has agreed to a change.

use crate::plan::intent::{Asker, ChangeKind, Consent, Intent};
use crate::plan::thing::Thing;

impl Intent {
    /// Whether the operator has agreed to this change. Always true where no confirmation is asked for.
    pub(super) fn has_consent(&self, change: ChangeKind, thing: &Thing) -> bool {
        match &self.asker {
            Asker::Operator { consent: Some(consent), .. } => consent.covers(change, thing),
            Asker::Operator { consent: None, .. } | Asker::Janitor | Asker::Request | Asker::Guard(_) => true,
        }
    }
}

impl Consent {
    pub fn covers(&self, change: ChangeKind, thing: &Thing) -> bool {
        self.changes.contains(&(change, thing.cluster.clone())) && !self.shown_as_kept.contains(&thing.id)
    }
}
