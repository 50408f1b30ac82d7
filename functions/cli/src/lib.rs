//! The `eks-janitor` command: the sweeper's engine, with the operator's credentials.
//!
//! Each command is a function from an [`account::Account`] to an [`output::Answer`], which is printed as text or JSON.

pub mod account;
pub mod args;
mod connect;
mod demo;
mod deployed;
pub mod explain;
pub mod failure;
pub mod fix;
pub mod output;
pub mod preflight;
pub mod scan;

use std::process::ExitCode;

use args::{Cli, Command, Explain, Fix, Format};
use clap::CommandFactory;
use connect::Connection;
use explain::Saved;
use failure::Failure;
use janitor_core::intake::TargetSpec;
use output::{Exit, Output};

pub async fn run(cli: Cli) -> ExitCode {
    match dispatch(&cli).await {
        Ok(Exit::Clear) => ExitCode::SUCCESS,
        Ok(Exit::InTheWay) => ExitCode::from(1),
        Err(failure) => {
            output::complain(&failure);
            ExitCode::from(2)
        }
    }
}

async fn dispatch(cli: &Cli) -> Result<Exit, Failure> {
    let output = Output::new(cli.global.json, cli.global.verbose);
    match &cli.command {
        Command::Explain(args) => explain(cli, args, output).await,
        Command::Fix(args) => fix(cli, args, output).await,
        Command::Preflight { cluster, with_vpc } => preflight::command(&cli.global, cluster, *with_vpc, output).await,
        Command::Scan { all_regions, flags } => scan::command(&cli.global, *all_regions, flags, output).await,
        Command::Request(args) => deployed::request(&cli.global, args, output).await,
        Command::History(args) => deployed::history(&cli.global, args, output).await,
        Command::Doctor(args) => deployed::doctor(&cli.global, args, output).await,
        Command::Demo => output.show(&janitor_sim::demo::run()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "eks-janitor", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Clear)
        }
    }
}

async fn explain(cli: &Cli, args: &Explain, output: Output) -> Result<Exit, Failure> {
    if cli.global.json && args.format == Some(Format::Mermaid) {
        return Err(Failure::new("--json and --format mermaid ask for different things", "Give one of them."));
    }
    let saved = match &args.from {
        Some(path) => {
            let saved = Saved::read(path)?;
            Saved { settings: args.permits.on_top_of(saved.settings)?, ..saved }
        }
        None => {
            let (named, settings) = (args.target.required()?, args.permits.settings()?);
            let connection = Connection::open(&cli.global, named.region()).await?;
            output::while_showing("Reading the account", explain::read(&connection.account(settings), &named)).await?
        }
    };
    if let Some(path) = &args.save {
        saved.write(path)?;
    }
    let explanation = saved.explain(cli.global.profile.as_deref())?;
    match args.format {
        Some(Format::Mermaid) => output.show(&explain::Diagram(explanation)),
        Some(Format::Json) => Output { json: true, ..output }.show(&explanation),
        Some(Format::Text) | None => output.show(&explanation),
    }
}

async fn fix(cli: &Cli, args: &Fix, output: Output) -> Result<Exit, Failure> {
    let (named, settings) = (args.target.named()?, args.permits.settings()?);
    let connection = Connection::open(&cli.global, named.as_ref().and_then(TargetSpec::region)).await?;
    let account = connection.account(settings);
    let work = output::while_showing("Reading the account", fix::Work::find(&account, named.as_ref())).await?;
    let terminal = fix::Terminal::new(args.yes, output.layout);
    let fixed = work.run(&account, &terminal, &fix::Stop::on_signals()?).await;
    drop(terminal);
    output.show(&fixed?)
}
