//! `guard`: its flags, and what it learns before the command starts. Only a mistake in the flags keeps the command
//! from running.

use itertools::Itertools;
use janitor_core::report::RunFlags;
use janitor_core::settings::Settings;
use janitor_core::target::{SpecKind, TargetSpec};
use janitor_core::text::clean;

use super::{Invocation, SignedIn, no_signals, well_formed};
use crate::answer;
use crate::args::{self, Guard};
use crate::context::Context;
use crate::drain::{ClusterAddress, Grounds, profile_in_doubt};
use crate::failure::Failure;
use crate::guard::{self, Draining, GuardReport, Log, Options, Wrapped};
use crate::tool::{self, Arguments, GuardedCommand, SavedPlan, Tool};

/// All that is known before the command starts.
struct Known {
    command: GuardedCommand,
    clusters: Vec<TargetSpec>,
    /// Terraform's plan, with `--drain`. The error is why there is none.
    saved_plan: Option<Result<SavedPlan, String>>,
}

impl Invocation<'_> {
    /// Returns the command's last status.
    pub(super) async fn guard(self, flags: &Guard) -> Result<u8, Failure> {
        // In the second run of a pipeline, the output that names the cluster is empty.
        let given = flags.cluster.iter().filter(|name| !clean(name).is_empty());
        let given: Vec<_> = given.map(|name| args::spec(SpecKind::Cluster, name)).try_collect()?;
        self.one_region(&given, None)?;
        flags.permits.check(&[SpecKind::Cluster, SpecKind::Stack])?;
        flags.permits.refuse_gone_patterns("`guard` asks nothing")?;

        let (log, wrapped) = (Log::new(self.machine.console()), self.machine.wrap().map_err(no_signals)?);
        let known = self.learn(flags, given, &log);
        let guarded = self.run_guarded(flags, &known, &*wrapped, &log).await?;
        let json = answer::json(&guarded);
        if let Some((path, Err(error))) = flags.report.as_ref().map(|path| (path, std::fs::write(path, &json))) {
            let cause = format!("the report was not written to {}: {error}", path.display());
            log.fault(Failure::new(cause, "Give --report another path."));
        }
        if self.global.json {
            self.machine.console().tell(&json);
        }
        Ok(u8::try_from(guarded.status).unwrap_or(u8::MAX))
    }

    fn learn(self, flags: &Guard, given: Vec<TargetSpec>, log: &Log<'_>) -> Known {
        let variables = |name: &str| self.machine.variable(name);
        if let Some(warning) = tool::wrapper_warning(&variables) {
            log.say(&format!("warning: {warning}"));
        }
        let words = flags.command.iter().map(|word| word.to_string_lossy().into_owned()).collect_vec();
        let command = GuardedCommand::read(&words, &variables);
        let saved_plan = match &command.tool {
            Tool::Terraform(terraform) if flags.drain => Some(terraform.saved_plan()),
            _ => None,
        };
        let learnt = match (&command.tool, &saved_plan) {
            _ if !given.is_empty() => Ok(given),
            (_, Some(Ok(plan))) => Ok(plan.deletes.clone()),
            (Tool::Terraform(terraform), _) => terraform.clusters(),
            (Tool::Eksctl(arguments) | Tool::Aws(arguments), _) => arguments.cluster.clone().map(|it| vec![it]),
            (Tool::Unreadable | Tool::Other, _) => Ok(Vec::new()),
        };
        let clusters = learnt.unwrap_or_else(|cause| {
            log.say(&format!("found no cluster beforehand ({cause}), so the guard goes by the command's output"));
            Vec::new()
        });
        if clusters.is_empty() && (flags.drain || flags.dry_run) {
            let cause = saved_plan.as_ref().and_then(|plan| plan.as_ref().err());
            let cause =
                cause.map_or("If the command deletes one, name it with --cluster".into(), |it| format!("And {it}"));
            log.say(&format!("found no cluster to {}. {cause}", if flags.drain { "drain" } else { "show" }));
        }
        Known { command, clusters: clusters.into_iter().unique_by(|it| it.name().to_owned()).collect(), saved_plan }
    }

    async fn run_guarded(
        self,
        flags: &Guard,
        known: &Known,
        wrapped: &dyn Wrapped,
        log: &Log<'_>,
    ) -> Result<GuardReport, Failure> {
        let unguarded = async |fault| match flags.dry_run {
            true => Ok(guard::close_dry_run(fault, log)),
            false => Ok(guard::run_unguarded(fault, &flags.command, wrapped, log).await),
        };
        // With no cluster to read first, the command does not wait for AWS.
        if known.clusters.is_empty() {
            if flags.dry_run {
                return unguarded(None).await;
            } else if let Err(error) = wrapped.start(&flags.command) {
                return Ok(guard::not_started(&error, wrapped, log));
            }
        }
        let signed_in = match while_needed(self.sign_in_to_guard(known), wrapped).await {
            Ok(signed_in) => signed_in,
            Err(fault) => return unguarded(fault).await,
        };
        let SignedIn { session, region, flags: run_flags } = &signed_in;
        let settings = match flags.permits.on_top_of(Settings::default(), session.account(), region) {
            Err(failure) if wrapped.state().runs > 0 => return unguarded(Some(failure)).await,
            settings => settings?,
        };
        let opening = Context::open(&**session, self.machine.files(), region, settings, run_flags.clone());
        let context = match while_needed(opening, wrapped).await {
            Ok(context) => context,
            Err(fault) => return unguarded(fault).await,
        };
        let drain = if flags.drain { Some(self.draining(flags, known, run_flags).await) } else { None };
        let Guard { command: words, retries, timeout, .. } = flags;
        let (command, clusters, kubernetes) = (&known.command, &known.clusters, self.machine.kubernetes());
        let options = Options { words, command, clusters, retries: *retries, timeout: *timeout, kubernetes, drain };
        Ok(match flags.dry_run {
            true => guard::dry_run(&context, &options, log).await,
            false => guard::run(&context, &options, wrapped, log).await,
        })
    }

    async fn draining<'k>(self, flags: &Guard, known: &'k Known, run_flags: &RunFlags) -> Draining<'k> {
        let Known { command, saved_plan, .. } = known;
        let aimed_at = match command.arguments() {
            Some(arguments) => Some(self.cluster_aimed_at(arguments).await),
            None => None,
        };
        let doubt = profile_in_doubt(run_flags.profile.as_deref(), &|name| self.machine.variable(name));
        let grounds = Grounds::of_command(command, saved_plan.as_ref(), aimed_at, flags.yes, doubt);
        let is_approved = command.is_plain && matches!(&command.tool, Tool::Terraform(it) if it.is_approved());
        let own_plan = saved_plan.as_ref().and_then(|plan| plan.as_ref().ok()?.own.as_ref());
        let apply_saved_plan = own_plan.filter(|_| is_approved).map(|(_folder, words)| words.as_slice());
        Draining { grounds, apply_saved_plan, begun: Default::default() }
    }

    /// Signs in as `eksctl` or `aws` will, since the guard's own --profile and --region mean nothing to those.
    async fn cluster_aimed_at(self, arguments: &Arguments) -> Result<ClusterAddress, String> {
        let name = arguments.cluster.as_ref().map_err(String::clone)?.name().to_owned();
        let profile = arguments.profile.clone().or_else(|| self.machine.variable("AWS_DEFAULT_PROFILE"));
        let flags = RunFlags { profile: profile.filter(|it| !it.is_empty()), ..self.global.run_flags() };
        let signed_in = self.sign_in_as(flags, arguments.region.as_deref()).await;
        let SignedIn { session, region, .. } =
            signed_in.map_err(|it| format!("the command's own account is not known: {}", it.cause))?;
        Ok(ClusterAddress { account: session.account().into(), region, name: name.into() })
    }

    async fn sign_in_to_guard(self, known: &Known) -> Result<SignedIn, Failure> {
        let (own, arguments) = (self.global.run_flags(), known.command.arguments());
        let flags = RunFlags { profile: own.profile.or(arguments.and_then(|it| it.profile.clone())), ..own };
        let region = self.one_region(&known.clusters, arguments.and_then(|it| it.region.as_deref()))?;
        let signed_in = self.sign_in_as(flags, region.as_deref()).await?;
        // The command may take a role in that account. A cluster of the same name here is another one.
        match known.clusters.iter().find_map(|cluster| cluster.of_another_account(signed_in.session.account())) {
            Some(cause) => Err(Failure::new(
                format!("cluster {cause}"),
                "Give the guard that account's credentials, with --profile.",
            )),
            None => Ok(signed_in),
        }
    }

    fn one_region(self, clusters: &[TargetSpec], otherwise: Option<&str>) -> Result<Option<String>, Failure> {
        let regions = clusters.iter().filter_map(TargetSpec::region).chain(self.global.region.as_deref()).unique();
        let several = |_| Failure::new("the clusters and --region name several regions", "Give one guard one region.");
        regions.at_most_one().map_err(several)?.or(otherwise).map(well_formed).transpose()
    }
}

/// Gives up, with `None` as its error, once the guard is interrupted or the command has ended well and deleted nothing.
async fn while_needed<T>(
    work: impl Future<Output = Result<T, Failure>>,
    wrapped: &dyn Wrapped,
) -> Result<T, Option<Failure>> {
    let is_needless = async {
        guard::ended(wrapped).await;
        let (state, output) = (wrapped.state(), wrapped.output());
        if state.ending.is_none_or(|status| !status.success()) || !output.deleting.is_empty() {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        outcome = work => outcome.map_err(Some),
        () = guard::interrupted(wrapped) => Err(None),
        () = is_needless => Err(None),
    }
}
