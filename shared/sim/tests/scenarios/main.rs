//! The real intake and engine on the in-memory account, one situation at a time.
//!
//! Every run also checks that each change was journalled first, and that each record survives its stored form.

mod support;

mod balancers;
mod bystanders;
mod cdk;
mod dead_clusters;
mod failed_calls;
mod follow_up;
mod formats;
mod gate;
mod groups;
mod guardduty;
mod in_flight;
mod instances;
mod intake;
mod intent;
mod interfaces;
mod jobs;
mod leftovers;
mod locked_down;
mod next_steps;
mod notices;
mod others;
mod patrol;
mod retry;
mod roles;
mod scale;
mod shapes;
mod silence;
mod speed;
mod vetoes;
mod waiting;
