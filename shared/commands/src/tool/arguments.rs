//! The cluster that the arguments of `eksctl` or `aws eks` name.

use std::fs;

use janitor_core::target::{SpecKind, TargetSpec};
use janitor_core::text::decode;
use serde::Deserialize;

use super::only_asks;

/// The flags of `eksctl delete` that take no value.
const EKSCTL_SWITCHES: [&str; 7] =
    ["-w", "--wait", "--force", "--disable-nodegroup-eviction", "--approve", "-d", "--dumpLogs"];

pub(crate) struct Arguments {
    /// The cluster that the command deletes, or deletes a nodegroup of. The error is why there is none.
    pub cluster: Result<TargetSpec, String>,
    pub deletes_cluster: bool,
    pub region: Option<String>,
    pub profile: Option<String>,
}

impl Arguments {
    pub(super) fn of_aws(words: &[String]) -> Self {
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        let cluster = match (has("delete-cluster"), has("delete-nodegroup")) {
            (true, _) => cluster(value_of(words, &["--name"])),
            (false, true) => cluster(value_of(words, &["--cluster-name"])),
            (false, false) => Err("it is neither `aws eks delete-cluster` nor `aws eks delete-nodegroup`".into()),
        };
        Self {
            cluster,
            deletes_cluster: has("delete-cluster") && !only_asks(words),
            region: value_of(words, &["--region"]).map(Into::into),
            profile: value_of(words, &["--profile"]).map(Into::into),
        }
    }

    pub(super) fn of_eksctl(words: &[String]) -> Self {
        let bare = bare_words(words);
        let name = match bare[..] {
            ["delete", "cluster", ref rest @ ..] => Ok(value_of(words, &["--name", "-n"]).or(rest.first().copied())),
            ["delete", "nodegroup" | "nodegroups" | "ng", ..] => Ok(value_of(words, &["--cluster", "-c"])),
            _ => Err("it is neither `eksctl delete cluster` nor `eksctl delete nodegroup`".to_owned()),
        };
        let mut region = value_of(words, &["--region", "-r"]).map(Into::into);
        let cluster = name.and_then(|name| match value_of(words, &["--config-file", "-f"]) {
            Some(file) => {
                let metadata = read_config(file).map_err(|cause| format!("{file} could not be read: {cause}"))?;
                region = metadata.region;
                cluster(Some(&metadata.name))
            }
            None => cluster(name),
        });
        let deletes_cluster = bare.starts_with(&["delete", "cluster"]) && !only_asks(words);
        Self { cluster, deletes_cluster, region, profile: value_of(words, &["--profile", "-p"]).map(Into::into) }
    }
}

fn cluster(name: Option<&str>) -> Result<TargetSpec, String> {
    TargetSpec::parse(SpecKind::Cluster, name.ok_or("its arguments name no cluster")?)
}

/// The last value of a flag, as `--name VALUE` or `--name=VALUE`.
fn value_of<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().rev().find_map(|(position, word)| match word.split_once('=') {
        Some((name, value)) => names.contains(&name).then_some(value),
        None => words.get(position + 1).filter(|_| names.contains(&word.as_str())).map(String::as_str),
    })
}

/// The words that are neither a flag of eksctl's nor a flag's value.
fn bare_words(words: &[String]) -> Vec<&str> {
    let takes_value =
        |word: &String| word.starts_with('-') && !word.contains('=') && !EKSCTL_SWITCHES.contains(&word.as_str());
    let is_bare = |&(position, word): &(usize, &String)| {
        !word.starts_with('-') && !words[..position].last().is_some_and(takes_value)
    };
    words.iter().enumerate().filter(is_bare).map(|(_, word)| word.as_str()).collect()
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    region: Option<String>,
}

fn read_config(file: &str) -> Result<Metadata, String> {
    #[derive(Deserialize)]
    struct Config {
        metadata: Metadata,
    }
    // What is read from a pipe would be lost to eksctl.
    if !fs::metadata(file).is_ok_and(|it| it.is_file()) {
        return Err("it is not a regular file".into());
    }
    let bytes = fs::read(file).map_err(|error| error.to_string())?;
    serde_yaml_ng::from_str::<Config>(&decode(&bytes)).map(|it| it.metadata).map_err(|error| error.to_string())
}
