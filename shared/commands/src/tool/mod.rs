//! What a guarded command's own words say, before it runs: which tool it is, and which cluster it is aimed at.
//!
//! None of this dooms anything. It gives the guard its account and region, and a drain its permit.

mod arguments;
mod shown;
mod terraform;

use janitor_core::model::ClusterName;
use std::path::Path;

pub(crate) use arguments::Arguments;
pub(crate) use terraform::{SavedPlan, Terraform, wrapper_warning};

/// Reads an environment variable.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) struct GuardedCommand {
    pub tool: Tool,
    /// It is the tool alone. Otherwise it is a script that begins with the tool, and goes on to other things.
    pub is_plain: bool,
}

pub(crate) enum Tool {
    /// Terraform or OpenTofu.
    Terraform(Terraform),
    Eksctl(Arguments),
    /// `aws eks`.
    Aws(Arguments),
    /// A script that begins with one of those, in words that only a shell could work out.
    Unreadable,
    Other,
}

impl GuardedCommand {
    pub fn read(words: &[String], variables: Variables<'_>) -> Self {
        let tool = match program_of(words) {
            "bash" | "sh" => return Self::read_script(words, variables),
            "terraform" | "tofu" => Tool::Terraform(Terraform::read(words, variables)),
            "eksctl" => Tool::Eksctl(Arguments::of_eksctl(&words[1..])),
            "aws" if words.iter().any(|word| word == "eks") => Tool::Aws(Arguments::of_aws(&words[1..])),
            _ => Tool::Other,
        };
        Self { tool, is_plain: true }
    }

    /// For `bash -c SCRIPT`, as CI runs a step. Only the script's first command is read, because nothing can have
    /// changed the folder or the environment before that one.
    fn read_script(words: &[String], variables: Variables<'_>) -> Self {
        let is_dash_c = |word: &&String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
        let script = words.iter().skip_while(|word| !is_dash_c(word)).nth(1);
        let script = script.map(|script| script.replace("\\\n", " ")).unwrap_or_default();
        let mut lines = script.lines().map(str::trim).filter(|line| !is_set_up(line));
        let mut first = lines.next().and_then(shlex::split).unwrap_or_default();
        first.retain(|word| word != "2>&1");
        let length = first.iter().position(|word| ["|", "&&", "||"].contains(&word.as_str())).unwrap_or(first.len());
        let (command, is_alone) = (&first[..length], length == first.len() && lines.next().is_none());
        if command.is_empty() {
            return Self { tool: Tool::Other, is_plain: false };
        }
        let is_expanded = command.iter().any(|word| word.contains(|c| "$`;&|<>(){}*?~".contains(c)));
        match Self::read(command, variables) {
            Self { tool: Tool::Other, .. } => Self { tool: Tool::Other, is_plain: false },
            _ if is_expanded => Self { tool: Tool::Unreadable, is_plain: false },
            Self { tool, is_plain } => Self { tool, is_plain: is_plain && is_alone },
        }
    }

    pub fn arguments(&self) -> Option<&Arguments> {
        if let Tool::Eksctl(arguments) | Tool::Aws(arguments) = &self.tool { Some(arguments) } else { None }
    }

    /// The cluster's name, if the command is `eksctl delete cluster` and nothing more.
    pub fn eksctl_deletes(&self) -> Option<&ClusterName> {
        let Tool::Eksctl(arguments) = &self.tool else { return None };
        let cluster = arguments.cluster.as_ref().ok().filter(|_| self.is_plain && arguments.deletes_cluster);
        cluster.map(|cluster| cluster.cluster_name())
    }
}

fn program_of(words: &[String]) -> &str {
    Path::new(&words[0]).file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether a script's line only sets the shell up, or does nothing.
fn is_set_up(line: &str) -> bool {
    let sets_option = ["set -", "exec 2>&"].iter().any(|start| line.starts_with(start));
    line.is_empty() || line.starts_with('#') || (sets_option && !line.contains([';', '|']) && !line.contains("&&"))
}

/// Whether the command only asks for help, or for what it would do.
fn only_asks(words: &[String]) -> bool {
    let asking = ["-h", "-help", "--help", "help", "--dry-run", "--generate-cli-skeleton"];
    words.iter().any(|word| asking.contains(&word.as_str()))
}
