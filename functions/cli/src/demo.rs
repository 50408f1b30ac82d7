//! `demo`: the in-memory account's story, and the notices that it led to.

use janitor_core::report::Layout;
use janitor_sim::demo::Demo;

use crate::failure::Failure;
use crate::output::{Answer, Exit, paragraph};

impl Answer for Demo {
    fn text(&self, layout: Layout) -> String {
        let mut text = paragraph("", "The real engine on a simulated account. Times are minutes and seconds.", layout);
        text.push('\n');
        let width = self.timeline.iter().map(|moment| moment.actor.len()).max().unwrap_or_default();
        for moment in &self.timeline {
            let lead = format!("{:>3}:{:02}  {:width$}  ", moment.seconds / 60, moment.seconds % 60, moment.actor);
            text += &paragraph(&lead, &moment.text, layout);
        }
        for (number, report) in (1..).zip(&self.reports) {
            text += &format!("\n--- Notice {number} of {} ---\n{}", self.reports.len(), report.render(layout));
        }
        text + "\n" + &paragraph("", &self.savings(), layout)
    }

    fn exit(&self) -> Result<Exit, Failure> {
        Ok(Exit::Clear)
    }
}
