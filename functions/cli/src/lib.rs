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
pub mod guard;
pub mod output;
mod patience;
pub mod preflight;
mod progress;
pub mod scan;

use std::process::ExitCode;

use account::SessionFlags;
use args::{Cli, Command, Explain, Fix, Format, Place, TargetKind};
use clap::CommandFactory;
use connect::Connection;
use explain::Saved;
use failure::Failure;
use fix::{Consent, Operator};
use janitor_core::intake::TargetSpec;
use output::{Answer, Exit, Output};

pub async fn run(cli: Cli) -> ExitCode {
    ExitCode::from(dispatch(&cli).await.unwrap_or_else(|failure| {
        output::complain(&failure);
        2
    }))
}

/// Returns the exit status.
async fn dispatch(cli: &Cli) -> Result<u8, Failure> {
    let output = Output::new(cli.global.json, cli.global.verbose);
    let exit = match &cli.command {
        Command::Guard(args) => return guard::command(&cli.global, args, output).await,
        Command::Explain(args) => explain(cli, args, output).await,
        Command::Fix(args) => fix(cli, args, output).await,
        Command::Preflight { cluster, with_vpc } => preflight::command(&cli.global, cluster, *with_vpc, output).await,
        Command::Scan { all_regions, flags } => scan::command(&cli.global, *all_regions, flags, output).await,
        Command::Request(args) => {
            args.target.check_fits_a_request()?;
            deployed::request(&cli.global, args, output).await
        }
        Command::History(args) => deployed::history(&cli.global, args, output).await,
        Command::Doctor(args) => deployed::doctor(&cli.global, args, output).await,
        Command::Demo => output.show(&janitor_sim::demo::run()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "eks-janitor", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Clear)
        }
    };
    Ok(u8::from(exit? == Exit::InTheWay))
}

async fn explain(cli: &Cli, args: &Explain, output: Output) -> Result<Exit, Failure> {
    if cli.global.json && args.format == Some(Format::Mermaid) {
        return Err(Failure::new("--json and --format mermaid ask for different things", "Give one of them."));
    }
    let saves_to_stdout = args.save.as_ref().is_some_and(|path| path.as_os_str() == "-");
    if saves_to_stdout && (cli.global.json || args.format.is_some_and(|it| it != Format::Text)) {
        return Err(Failure::new("--save - and the format both ask for standard output", "Give --save a file."));
    }
    args.permits.refuse_gone_patterns("`explain` asks nobody")?;
    let saved = match &args.from {
        Some(path) => {
            let saved = Saved::read(path)?;
            args.permits.check(TargetKind::of(&saved.target))?;
            let place = Place { account: &saved.inventory.account, region: &saved.inventory.region };
            Saved { settings: args.permits.in_place(saved.settings, place)?, ..saved }
        }
        None => {
            let named = args.target.required()?;
            args.permits.check(args.target.kind())?;
            let mut connection = Connection::open(&cli.global, named.region()).await?;
            let settings = connection.settings(&args.permits)?;
            connection.honour(&args.deployed).await?;
            output::while_showing("Reading the account", explain::read(&connection.account(settings), &named)).await?
        }
    };
    if let Some(path) = &args.save {
        saved.write(path)?;
    }
    let mut explanation = saved.explain(None)?;
    let (profile, endpoint_url) = (cli.global.profile.as_deref(), cli.global.endpoint_url.as_deref());
    explanation.report = SessionFlags { profile, endpoint_url }.complete(explanation.report);
    match args.format {
        _ if saves_to_stdout => {
            output::note(&explanation.text(output::on_stderr(output.layout)));
            explanation.exit()
        }
        Some(Format::Mermaid) => output.show(&explain::Diagram(explanation)),
        Some(Format::Json) => Output { json: true, ..output }.show(&explanation),
        Some(Format::Text) | None => output.show(&explanation),
    }
}

async fn fix(cli: &Cli, args: &Fix, output: Output) -> Result<Exit, Failure> {
    let named = args.target.named()?;
    args.permits.check(args.target.kind())?;
    let terminal = fix::Terminal::new(args.yes, output.layout);
    if terminal.consent() != Consent::Askable {
        args.permits.refuse_gone_patterns("nobody would be asked to confirm what it matched")?;
    }
    let mut connection = Connection::open(&cli.global, named.as_ref().and_then(TargetSpec::region)).await?;
    let settings = connection.settings(&args.permits)?;
    let options = fix::Options {
        deployed: connection.honour(&args.deployed).await?.map(Into::into).unwrap_or_default(),
        gone_patterns: args.permits.gone_patterns(),
        timeout: args.timeout,
        endpoint_url: cli.global.endpoint_url.clone(),
    };
    let account = connection.account(settings);
    let work = fix::Work::find_with(&account, named.as_ref(), options);
    let work = output::while_showing("Reading the account", work).await?;
    let fixed = work.run(&account, &terminal, &fix::Stop::on_signals()?).await;
    drop(terminal);
    output.show(&fixed?)
}
