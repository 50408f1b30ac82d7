//! A Terraform or OpenTofu command: which clusters it is about, and the saved plan that shows it can delete them.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use janitor_core::target::TargetSpec;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::shown::Shown;
use super::{Variables, only_asks, program_of};

/// Each program, the variable that its GitHub Action sets when it wraps it, and the input that turns that off.
const WRAPPERS: [(&str, &str, &str); 2] =
    [("terraform", "TERRAFORM_CLI_PATH", "terraform_wrapper"), ("tofu", "TOFU_CLI_PATH", "tofu_wrapper")];
/// The options of `apply` whose value may be the next word.
const WITH_VALUE: [&str; 13] = [
    "var",
    "var-file",
    "target",
    "target-file",
    "exclude",
    "exclude-file",
    "replace",
    "parallelism",
    "lock-timeout",
    "state",
    "state-out",
    "backup",
    "deprecation",
];
/// The options that `apply` takes and `plan` does not.
const ONLY_FOR_APPLY: [&str; 3] = ["auto-approve", "backup", "state-out"];
/// The options that go into a plan, and that `apply` refuses beside a plan file.
const ONLY_FOR_PLAN: [&str; 7] = ["destroy", "target", "target-file", "exclude", "exclude-file", "replace", "refresh"];
const VARIABLES: [&str; 2] = ["var", "var-file"];

pub(crate) struct Terraform {
    /// `terraform` or `tofu`.
    pub name: String,
    /// The real program. A setup action's wrapper would copy its output, secrets and all, into the job's outputs.
    program: PathBuf,
    /// The options before the subcommand, such as `-chdir`.
    global: Vec<String>,
    /// The options after it, with those of `TF_CLI_ARGS`.
    options: Vec<Flag>,
    aim: Aim,
}

enum Aim {
    Destroy,
    /// It applies this plan file.
    Apply(String),
    Other,
}

/// One option, with its value if that is a word of its own.
struct Flag {
    name: String,
    words: Vec<String>,
}

/// A plan that was made from the state as it is now.
pub(crate) struct SavedPlan {
    /// The ARNs of the clusters that it deletes.
    pub deletes: Vec<TargetSpec>,
    /// If the guard has saved it: its private folder, and the command that applies it.
    pub own: Option<(TempDir, Vec<OsString>)>,
}

/// What Terraform compares to refuse a stale plan.
#[derive(Deserialize, PartialEq)]
struct StateVersion {
    lineage: String,
    serial: u64,
}

/// The real program, where `setup-terraform` or `setup-opentofu` has put a wrapper in its place.
fn unwrapped(program: &str, variables: Variables<'_>) -> Option<PathBuf> {
    let (_, variable, _) = WRAPPERS.iter().find(|(name, ..)| *name == program)?;
    Some(Path::new(&variables(variable)?).join(format!("{program}-bin"))).filter(|it| it.is_file())
}

/// A script may call the wrapper too, so this does not go by the command.
pub(crate) fn wrapper_warning(variables: Variables<'_>) -> Option<String> {
    let (program, _, input) = WRAPPERS.iter().find(|(program, ..)| unwrapped(program, variables).is_some())?;
    Some(format!(
        "{program} here is the wrapper of its setup action. If the job is cancelled, that ends before {program} has \
         unlocked the state. Set `{input}: false` on that action"
    ))
}

impl Terraform {
    pub(super) fn read(words: &[String], variables: Variables<'_>) -> Self {
        let name = program_of(words);
        let (global, rest) = words[1..].split_at(words[1..].iter().take_while(|word| word.starts_with('-')).count());
        let verb = rest.first().map_or("", String::as_str);
        let added = ["TF_CLI_ARGS".into(), format!("TF_CLI_ARGS_{verb}")];
        let added = added.into_iter().filter_map(|name| shlex::split(&variables(&name)?)).flatten();
        let (mut options, mut file, mut rest) = (Vec::new(), None, added.chain(rest.iter().skip(1).cloned()));
        while let Some(word) = rest.next() {
            if !word.starts_with('-') {
                file = Some(word);
                continue;
            }
            let name = word.trim_start_matches('-').split('=').next().unwrap_or_default().to_owned();
            let value = (WITH_VALUE.contains(&name.as_str()) && !word.contains('=')).then(|| rest.next()).flatten();
            options.push(Flag { name, words: [word].into_iter().chain(value).collect() });
        }
        let program = unwrapped(name, variables).unwrap_or_else(|| words[0].clone().into());
        let mut command = Self { name: name.into(), program, global: global.into(), options, aim: Aim::Other };
        command.aim = match (verb, file) {
            _ if only_asks(words) => Aim::Other,
            ("apply", Some(file)) => Aim::Apply(file),
            ("apply", None) if command.switch("destroy") == Some(true) => Aim::Destroy,
            ("destroy", None) => Aim::Destroy,
            _ => Aim::Other,
        };
        command
    }

    /// The last value of a switch, if it is given.
    fn switch(&self, name: &str) -> Option<bool> {
        let word = &self.options.iter().rfind(|flag| flag.name == name)?.words[0];
        Some(word.split_once('=').is_none_or(|(_, value)| ["true", "t", "1"].contains(&&*value.to_lowercase())))
    }

    fn words_of(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &String> {
        self.options.iter().filter(move |flag| is_wanted(&flag.name)).flat_map(|flag| &flag.words)
    }

    /// Whether the command will go ahead without asking.
    pub fn is_approved(&self) -> bool {
        matches!(self.aim, Aim::Apply(_)) || self.switch("auto-approve") == Some(true)
    }

    /// The clusters in the state that a destroy is about, or those that a plan file deletes.
    pub fn clusters(&self) -> Result<Vec<TargetSpec>, String> {
        match &self.aim {
            Aim::Destroy => Ok(self.show(None)?.managed_clusters()),
            Aim::Apply(file) => Ok(self.show(Some(Path::new(file)))?.deleted_clusters()),
            Aim::Other => Err("it neither destroys nor applies a plan file".into()),
        }
    }

    /// The error is why nothing shows that the command will be able to start. A plan that the person has yet to
    /// approve is printed on standard error.
    pub fn saved_plan(&self) -> Result<SavedPlan, String> {
        match &self.aim {
            Aim::Destroy => self.save_plan(),
            Aim::Apply(file) => {
                self.can_apply(file)?;
                Ok(SavedPlan { deletes: self.clusters()?, own: None })
            }
            Aim::Other => Err("the command neither destroys nor applies a plan file".into()),
        }
    }

    fn save_plan(&self) -> Result<SavedPlan, String> {
        if !self.is_approved() && (self.switch("input") == Some(false) || self.switch("json") == Some(true)) {
            return Err("the command has no -auto-approve, and its options keep it from asking".into());
        }
        let folder = TempDir::new().map_err(|error| format!("no private folder could be made for a plan: {error}"))?;
        let file = folder.path().join("destroy.plan");
        let mut plan = self.command(&["plan"]);
        plan.args(self.words_of(|name| !ONLY_FOR_APPLY.contains(&name) && name != "destroy"));
        plan.args(["-destroy", "-input=false"]).arg(format!("-out={}", file.display()));
        if !self.is_approved() {
            plan.stdout(io::stderr());
        }
        if !plan.status().is_ok_and(|status| status.success()) {
            return Err(format!("`{} plan -destroy` failed, so the destroy may not be able to start", self.name));
        }
        // OpenTofu may need the variables for its backend. Terraform refuses them beside a plan file.
        let is_for_apply =
            |name: &str| !ONLY_FOR_PLAN.contains(&name) && (self.name == "tofu" || !VARIABLES.contains(&name));
        let apply = self
            .global
            .iter()
            .map(String::as_str)
            .chain(["apply"])
            .chain(self.words_of(is_for_apply).map(String::as_str));
        let apply =
            [self.program.clone().into()].into_iter().chain(apply.map(OsString::from)).chain([file.clone().into()]);
        Ok(SavedPlan { deletes: self.show(Some(&file))?.deleted_clusters(), own: Some((folder, apply.collect())) })
    }

    /// `apply` refuses a plan that was made from an earlier state, and a state that is locked.
    fn can_apply(&self, file: &str) -> Result<(), String> {
        if self.switch("state").is_some() {
            return Err("with -state, nothing shows that the plan was made from that state".into());
        }
        let folder = self.global.iter().find_map(|option| option.strip_prefix("-chdir=")).unwrap_or(".");
        let planned = state_in_plan(&Path::new(folder).join(file));
        let planned = planned.ok_or_else(|| format!("{file} does not show which state it was made from"))?;
        if planned != self.json_of(&["state", "pull"], None)? {
            return Err(format!("the state has changed since {file} was saved"));
        }
        // This takes the lock and lets go of it. It writes nothing, since no resource has this address.
        let mut lock = self.command(&["untaint", "-allow-missing"]);
        lock.args(self.words_of(|name| name.starts_with("lock") || VARIABLES.contains(&name)));
        let is_free = lock.arg("eks_janitor_no_such.resource").status().is_ok_and(|status| status.success());
        is_free.then_some(()).ok_or_else(|| "the state could not be locked".into())
    }

    fn show(&self, plan: Option<&Path>) -> Result<Shown, String> {
        self.json_of(&["show", "-json"], plan)
    }

    fn json_of<T: DeserializeOwned>(&self, subcommand: &[&str], file: Option<&Path>) -> Result<T, String> {
        let mut command = self.command(subcommand);
        command.args(self.words_of(|name| self.name == "tofu" && VARIABLES.contains(&name))).args(file);
        let answer = command.stdout(Stdio::piped()).spawn().ok().and_then(|mut child| {
            let answer = serde_json::from_reader(BufReader::new(child.stdout.take()?));
            child.wait().ok()?.success().then_some(answer.ok()?)
        });
        answer.ok_or_else(|| format!("`{} {}` failed", self.name, subcommand.join(" ")))
    }

    /// A command that prints nothing, asks nothing, and has only the options that it is given here.
    fn command(&self, subcommand: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.global).args(subcommand).env_remove("TF_CLI_ARGS");
        command.env_remove(format!("TF_CLI_ARGS_{}", subcommand[0]));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

/// A plan file is a zip, with the state that it was made from in it.
fn state_in_plan(file: &Path) -> Option<StateVersion> {
    let mut plan = zip::ZipArchive::new(File::open(file).ok()?).ok()?;
    serde_json::from_reader(BufReader::new(plan.by_name("tfstate").ok()?)).ok()
}
