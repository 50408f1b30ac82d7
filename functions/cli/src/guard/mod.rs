//! `guard`: runs the command that deletes a cluster, and clears its way meanwhile.
//!
//! It has no rule of its own. `watch` and `parts` poll in place of events, `clearing` runs the engine's jobs, and
//! `runs` ties those to the runs of the command, which is `process`.

mod clearing;
mod log;
mod parts;
mod process;
mod runs;
mod watch;
mod witness;
mod wrapped;

use std::fs;

use itertools::Itertools;
use janitor_core::intake::TargetSpec;
use janitor_core::settings::Settings;
pub use log::{Guarded, Log};
use process::Process;
pub use runs::{Options, run};
use runs::{READING_TAKES_AT_MOST, interrupted, run_unguarded, too_slow};
pub use wrapped::{Ending, State, Wrapped};

use crate::account::SessionFlags;
use crate::args::{self, Global, Guard, TargetKind};
use crate::connect::Connection;
use crate::failure::Failure;
use crate::output::{self, Output};

/// Returns the command's last status. An error is a mistake in the flags, and the command has then not been run.
pub(crate) async fn command(global: &Global, flags: &Guard, output: Output) -> Result<u8, Failure> {
    let clusters: Vec<_> = flags.cluster.iter().map(|it| args::named("cluster", it)).try_collect()?;
    let region = clusters.iter().filter_map(TargetSpec::region).chain(global.region.as_deref()).unique().at_most_one();
    let two_regions = |_| Failure::new("the clusters and --region name several regions", "Give one guard one region.");
    let region = region.map_err(two_regions)?;
    flags.permits.check(TargetKind::Guarded)?;
    flags.permits.refuse_gone_patterns("`guard` asks nothing")?;
    let command = Process::new(&flags.command)
        .map_err(|error| Failure::new(format!("signals cannot be caught: {error}"), "Run the command again."))?;
    let log = Log::new(&output::note, output::on_stderr(output.layout));

    let connecting = tokio::time::timeout(
        READING_TAKES_AT_MOST.to_std().expect("it is positive"),
        connect(global, flags, region, &clusters),
    );
    let connection = tokio::select! {
        connection = connecting => connection.unwrap_or_else(|_| Err(too_slow())).map_err(|failure| {
            log.fault(failure);
            log.say("nothing is guarded, and the command runs all the same");
        }).ok(),
        () = interrupted(&command) => None,
    };
    let guarded = match connection {
        Some(connection) => {
            let settings = Settings { retry: false, ..connection.settings(&flags.permits)? };
            let options = Options {
                clusters: &clusters.iter().unique_by(|it| it.name()).cloned().collect_vec(),
                retries: flags.retries,
                timeout: flags.timeout,
                flags: SessionFlags {
                    profile: global.profile.as_deref(),
                    endpoint_url: global.endpoint_url.as_deref(),
                },
            };
            run(&connection.account(settings), &options, &command, &log).await
        }
        None => run_unguarded(&command, &log).await,
    };

    let json = output::json(&guarded);
    if let Some((path, Err(error))) = flags.report.as_ref().map(|path| (path, fs::write(path, &json))) {
        let cause = format!("the report was not written to {}: {error}", path.display());
        log.fault(Failure::new(cause, "Give --report another path."));
    }
    if output.json {
        output::note(&json);
    }
    Ok(u8::try_from(guarded.status).unwrap_or(u8::MAX))
}

async fn connect(
    global: &Global,
    flags: &Guard,
    region: Option<&str>,
    clusters: &[TargetSpec],
) -> Result<Connection, Failure> {
    let mut connection = Connection::open(global, region).await?;
    // The command may take a role in that account. A cluster of the same name here is another one.
    let foreign =
        clusters.iter().find_map(|it| Some((it.name(), it.account().filter(|its| *its != connection.account)?)));
    if let Some((name, its)) = foreign {
        let cause = format!("cluster {name} belongs to account {its}, and this is {}", connection.account);
        return Err(Failure::new(cause, "Give the guard that account's credentials, with --profile."));
    }
    connection.honour(&flags.deployed).await?;
    Ok(connection)
}
