//! From the flags of a command to its exit status.

mod explain;
mod guard;
mod scan;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use janitor_core::output;
use janitor_core::ports::Session;
use janitor_core::report::RunFlags;
use janitor_core::settings::Settings;
use janitor_core::target::SpecKind;

use crate::answer::{self, Answer, Exit};
use crate::args::{self, Command, Global, Permits, Since, Targets};
use crate::console::Stop;
use crate::context::Context;
use crate::failure::Failure;
use crate::machine::Machine;
use crate::targets::Asked;
use crate::{drain, fix, history, preflight};

const READING: &str = "Reading the account";

#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub machine: &'a dyn Machine,
    pub global: &'a Global,
}

struct SignedIn {
    session: Rc<dyn Session>,
    region: String,
    flags: RunFlags,
}

impl Invocation<'_> {
    /// Returns the exit status. `None` for a command that needs more than the ports, and is the binary's own.
    pub async fn run(self, command: &Command) -> Option<Result<u8, Failure>> {
        let exit = match command {
            Command::Guard(flags) => return Some(self.guard(flags).await),
            Command::Explain(flags) => self.explain(flags).await,
            Command::Fix(flags) => self.fix(flags).await,
            Command::Drain(flags) => self.drain(flags).await,
            Command::Preflight(flags) => self.preflight(flags).await,
            Command::Scan(flags) => self.scan(flags).await,
            Command::History(flags) => self.history(flags).await,
            Command::Request(_) | Command::Doctor | Command::Demo | Command::Completions { .. } => return None,
        };
        Some(exit.map(|it| it as u8))
    }

    async fn fix(self, flags: &args::Fix) -> Result<Exit, Failure> {
        let (asked, console) = (self.asked(&flags.targets, &flags.permits)?, self.machine.console());
        if flags.older_than.is_some() && !flags.all {
            return Err(Failure::new("--older-than does not fit this target", "It goes with --all."));
        }
        if flags.yes || !console.can_ask() {
            flags.permits.refuse_gone_patterns("nobody would be asked to confirm what it matched")?;
        }
        let signed_in = self.sign_in_for(asked.as_ref()).await?;
        let context = self.open(&signed_in, &flags.permits).await?;
        let options = fix::Options {
            yes: flags.yes,
            gone_patterns: flags.permits.gone_patterns(),
            timeout: flags.timeout,
            older_than: flags.older_than,
        };
        let proposal = fix::propose(&context, asked.as_ref(), options).await?;
        self.show(&proposal.run(console, &self.catch_signals()?).await?)
    }

    async fn drain(self, flags: &args::Drain) -> Result<Exit, Failure> {
        let cluster = args::spec(SpecKind::Cluster, &flags.cluster)?;
        let (kubernetes, console) = (self.machine.kubernetes(), self.machine.console());
        let signed_in = self.sign_in(cluster.region()).await?;
        let context = self.open(&signed_in, &Permits::default()).await?;
        if flags.lift {
            return self.show(&drain::lift(&context, kubernetes, &cluster).await?);
        }
        if flags.dry_run {
            return self.show(&drain::dry_run(&context, kubernetes, &cluster, console).await?);
        }
        // An ARN or --profile leaves no doubt about which account is meant.
        let is_account_given = cluster.account().is_some() || context.flags.profile.is_some();
        let doubt = drain::profile_in_doubt(None, &|name| self.machine.variable(name)).filter(|_| !is_account_given);
        let refused = |cause| Failure::new(format!("cluster {} was not drained", cluster.name()), format!("{cause}."));
        let grounds = &drain::Grounds::of_persons_word(flags.yes, doubt).map_err(refused)?;
        let (timeout, stop) = (flags.timeout.unwrap_or(drain::USUAL_TIMEOUT), &self.catch_signals()?);
        let options = drain::Options { grounds, timeout, stop, on_permit: &|| {} };
        self.show(&drain::run(&context, kubernetes, &cluster, options, console).await?)
    }

    async fn preflight(self, flags: &args::Preflight) -> Result<Exit, Failure> {
        let cluster = args::spec(SpecKind::Cluster, &flags.cluster)?;
        flags.permits.check(&[SpecKind::Cluster, SpecKind::Stack])?;
        flags.permits.refuse_gone_patterns("`preflight` asks nobody")?;
        let signed_in = self.sign_in(cluster.region()).await?;
        self.show(
            &preflight::run(&self.open(&signed_in, &flags.permits).await?, self.machine.kubernetes(), &cluster).await?,
        )
    }

    async fn history(self, flags: &args::History) -> Result<Exit, Failure> {
        let deployment = janitor_core::target::TargetSpec::recognise(&self.global.deployment);
        let signed_in = self.sign_in(deployment.as_ref().and_then(|it| it.region())).await?;
        let since = flags.since.map(|since| match since {
            Since::Ago(age) => signed_in.session.now() - age,
            Since::At(time) => time,
        });
        let args::History { outcome, stuck, summary, .. } = *flags;
        let query =
            history::Query { name: flags.name.clone(), since, outcome, stuck, summary, limit: flags.limit as usize };
        self.show(&match flags.organization {
            true => history::of_organisation(&*signed_in.session, &signed_in.region, &query).await?,
            false => history::of_account(&self.open(&signed_in, &Permits::default()).await?, &query).await?,
        })
    }

    /// `None` if no target is given. Refuses the permits that do not fit.
    fn asked(self, targets: &Targets, permits: &Permits) -> Result<Option<Asked>, Failure> {
        let asked = match (targets.flags.spec()?, targets.bare()?, &targets.from_error) {
            (Some(spec), ..) => Some(Asked::One(spec)),
            (_, specs, _) if !specs.is_empty() => Some(Asked::Several(specs)),
            (.., Some(path)) => {
                let unread = |error| {
                    Failure::new(
                        format!("{} cannot be read: {error}", path.display()),
                        "Give --from-error the destroy's output, or its last part.",
                    )
                };
                let mut reader = output::Reader::default();
                self.copy(path, output::MAX_BYTES, &mut reader).map_err(unread)?;
                Some(Asked::from_error(reader.finish())?)
            }
            _ => None,
        };
        permits.check(&asked.as_ref().map_or(vec![SpecKind::Stack], Asked::kinds))?;
        Ok(asked)
    }

    /// `-` is standard input. PowerShell writes UTF-16, which is turned into UTF-8.
    fn copy(self, path: &Path, max_bytes: u64, to: &mut impl io::Write) -> io::Result<()> {
        if path.metadata().is_ok_and(|file| file.len() > max_bytes) {
            return Err(too_large(max_bytes));
        }
        let source = if path == "-" { self.machine.standard_input() } else { Box::new(File::open(path)?) };
        let mut source = source.take(max_bytes + 1);
        io::copy(&mut DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&mut source), to)?;
        if source.limit() == 0 { Err(too_large(max_bytes)) } else { Ok(()) }
    }

    fn read(self, path: &Path, max_bytes: u64) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.copy(path, max_bytes, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    async fn sign_in_for(self, asked: Option<&Asked>) -> Result<SignedIn, Failure> {
        let of_error = asked.and_then(Asked::region_of_error).filter(|_| self.global.region.is_none());
        self.sign_in(asked.map(Asked::region).transpose()?.flatten().or(of_error)).await
    }

    async fn sign_in(self, arn_region: Option<&str>) -> Result<SignedIn, Failure> {
        self.machine.console().busy(READING);
        self.sign_in_as(self.global.run_flags(), self.region(arn_region)?.as_deref()).await
    }

    async fn sign_in_as(self, flags: RunFlags, region: Option<&str>) -> Result<SignedIn, Failure> {
        let (session, region) = self.machine.sign_in(&flags, region).await?;
        Ok(SignedIn { session, region, flags })
    }

    /// The region of an ARN wins over the environment's, and must agree with `--region`.
    pub fn region(self, arn_region: Option<&str>) -> Result<Option<String>, Failure> {
        match (&self.global.region, arn_region.map(well_formed).transpose()?) {
            (Some(given), Some(own)) if *given != own => {
                Err(Failure::new(format!("--region is {given}, but the ARN says {own}"), "Leave out --region."))
            }
            (given, own) => Ok(own.or(given.clone())),
        }
    }

    async fn open<'s>(
        self,
        SignedIn { session, region, flags }: &'s SignedIn,
        permits: &Permits,
    ) -> Result<Context<'s>, Failure>
    where
        Self: 's,
    {
        let settings = permits.on_top_of(Settings::default(), session.account(), region)?;
        Context::open(&**session, self.machine.files(), region, settings, flags.clone()).await
    }

    fn catch_signals(self) -> Result<Stop, Failure> {
        self.machine.catch_signals().map_err(no_signals)
    }

    pub fn show(self, answer: &impl Answer) -> Result<Exit, Failure> {
        self.print(&if self.global.json { answer::json(answer) } else { answer.text(self.machine.layout()) })?;
        answer.exit()
    }

    /// A reader that has seen enough, as `head` has, is no error.
    pub fn print(self, text: &str) -> Result<(), Failure> {
        match self.machine.print(text) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::new(
                format!("the result could not be written: {error}"),
                "Send the output somewhere else.",
            )),
            _ => Ok(()),
        }
    }
}

/// For a region that no flag's parser has seen.
pub fn well_formed(region: &str) -> Result<String, Failure> {
    let cause = |rule| format!("{:?} is not a region: {rule}", janitor_core::text::shorten(region, 60));
    args::region(region).map_err(|rule| Failure::new(cause(rule), "Correct the ARN, AWS_REGION or the profile."))
}

fn too_large(max_bytes: u64) -> io::Error {
    io::Error::other(format!("it is larger than {} MiB", max_bytes >> 20))
}

fn no_signals(error: io::Error) -> Failure {
    Failure::new(format!("signals cannot be caught: {error}"), "Run the command again.")
}
