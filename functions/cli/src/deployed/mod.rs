//! The commands that talk to a deployed janitor, which they find by its name.

mod doctor;
mod history;
mod request;

pub use doctor::run as doctor;
pub use history::run as history;
use janitor_aws::deployment::{Absent, Deployment};
pub use request::run as request;

use crate::args::{self, Deployed, Global};
use crate::connect::Connection;
use crate::failure::Failure;

async fn find(global: &Global, flags: &Deployed) -> Result<(Connection, Deployment), Failure> {
    let stack = args::named("stack", &flags.deployment)?;
    let connection = Connection::open(global, stack.region()).await?;
    let (name, Connection { account, region, .. }) = (stack.name(), &connection);
    let cause = match Deployment::find(&connection.aws, args::clean(&flags.deployment)).await? {
        Ok(deployment) => return Ok((connection, deployment)),
        Err(Absent::NoStack) => {
            format!("no janitor is deployed as stack {name} in account {account}, {region}, nor by Terraform or a hub")
        }
        Err(Absent::LacksOutput(key)) => format!("stack {name} is not a working janitor: it has no output {key}"),
    };
    let remedy = "Give the janitor's own region with --region and its name with --deployment, or deploy it. \
                  `explain`, `fix` and `scan` need no deployment.";
    Err(Failure::new(cause, remedy))
}
