//! The real binary, on what needs no AWS account.

use std::fs;
use std::process::{Command, Output, Stdio};

use clap::{CommandFactory, Parser};
use janitor_commands::args::Cli;
use janitor_core::report::Report;
use janitor_sim::{Account, Laptop, World};
use serde_json::Value;
use tempfile::TempDir;

/// Nothing here makes a call. If a change does, it goes to a closed port on loopback.
fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_eks-janitor"));
    command.args(args).env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
    command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:0");
    command
}

fn stdout(output: Output, status: i32) -> String {
    assert_eq!(output.status.code(), Some(status), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn run(args: &[&str], status: i32) -> String {
    stdout(command(args).output().unwrap(), status)
}

#[track_caller]
fn assert_refused(args: &[&str], cause: &str, remedy: &str) {
    let output = command(args).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(stderr.starts_with("error: ") && stderr.contains(cause) && stderr.contains(remedy), "{stderr}");
    assert_eq!(stdout(output, 2), "");
}

/// A folder with the saved inventory of a stuck stack, that file's path, and the report on the account itself.
fn saved() -> (TempDir, String, Report) {
    let (mut aws, folder) = (Account::new(), TempDir::new().unwrap());
    let shop = aws.eksctl_cluster("shop");
    aws.leak(&shop.network);
    aws.interface(&shop.network, "spare");
    aws.fail_stack(&shop.stack);
    let path = format!("{}/shop.json", folder.path().display());
    let laptop = Laptop::new(&World::new(aws));
    laptop.run(&format!("explain --stack {} --save {path}/below", shop.stack)).assert(2, &["was not saved", "--save"]);
    let report = laptop.run(&format!("explain --stack {} --json --save {path}", shop.stack)).reports().remove(0);
    (folder, path, report)
}

fn report_from(path: &str, flags: &[&str]) -> Report {
    serde_json::from_str(&run(&[&["explain", "--from", path], flags].concat(), 1)).unwrap()
}

#[test]
fn a_saved_inventory_is_explained_as_the_account_was_in_each_format() {
    let (_folder, path, live) = saved();
    assert_eq!(report_from(&path, &["--json"]), live);
    assert_eq!(report_from(&path, &["--format", "json"]), live);
    assert!(run(&["explain", "--from", &path, "--format", "mermaid"], 1).starts_with("flowchart"));
    let piped = command(&["explain", "--from", "-", "--json"]).stdin(fs::File::open(&path).unwrap()).output().unwrap();
    assert_eq!(serde_json::from_str::<Report>(&stdout(piped, 1)).unwrap(), live);
}

#[test]
fn an_opt_in_can_be_tried_on_a_saved_inventory() {
    let (_folder, path, live) = saved();
    let tried = report_from(&path, &["--json", "--remove-unowned-interfaces"]);
    assert_eq!(tried.counts.would_remove, live.counts.would_remove + 1);
}

#[test]
fn a_saved_inventory_survives_windows() {
    let (_folder, path, live) = saved();
    let pretty = format!("\u{feff}{:#}", serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap());
    let text = pretty.replace('\n', "\r\n");
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(report_from(&path, &["--json"]), live);
    }
}

#[test]
fn a_file_that_is_cut_short_newer_too_large_or_missing_is_refused() {
    let (folder, path, _) = saved();
    let (whole, args) = (fs::read_to_string(&path).unwrap(), ["explain", "--from", &path]);
    for (text, cause, remedy) in [
        (&whole[..whole.len() / 2], "cut short", "Copy it whole"),
        ("", "cut short", "Copy it whole"),
        (r#"{"version": 1}"#, "malformed", "explain --save"),
        (r#"{"version": 99, "shape": "new"}"#, "format version 99", "Upgrade"),
    ] {
        fs::write(&path, text).unwrap();
        assert_refused(&args, cause, remedy);
    }
    fs::File::create(&path).unwrap().set_len(1 << 33).unwrap();
    assert_refused(&args, "larger than 64 MiB", "explain --save");
    folder.close().unwrap();
    assert_refused(&args, "No such file", "explain --save");
}

#[test]
fn an_id_of_the_wrong_kind_is_refused_with_the_flag_that_takes_it() {
    let (group, vpc) = ("sg-0123456789abcdef0", "vpc-0123456789abcdef0");
    assert_refused(&["explain", "--subnet", group], "is not a subnet's id", "--security-group");
    assert_refused(&["fix", "--stack", vpc], "is an EC2 id", "--vpc");
    assert_refused(&["request", "--stack", "arn:aws:eks:eu-west-1:1:cluster/shop"], "is not a stack's", "--cluster");
    assert_refused(&["preflight", "--cluster", "two words"], "is not a cluster's name", "ARN");
    assert_refused(&["fix", "--all", "--cluster-is-gone", ""], "is not a cluster's name", "ARN");
}

#[test]
fn flags_that_are_missing_malformed_or_at_odds_are_refused() {
    let arn = "arn:aws:eks:us-east-1:111122223333:cluster/shop";
    assert_refused(&["scan"], "no region is set", "--region");
    assert_refused(&["scan", "--region", "eu-west-1a"], "--region", "looks like eu-west-1");
    assert_refused(&["scan", "--endpoint-url", "127.0.0.1:1"], "--endpoint-url", "looks like https://");
    assert_refused(&["explain", "--cluster", arn, "--region", "eu-west-1"], "the ARN says us-east-1", "Leave out");
    assert_refused(&["request", "--cluster", arn, "--in-region", "eu-west-1"], "the ARN says us-east-1", "Leave");
    assert_refused(&["fix", "--stack", "a", "--being-deleted"], "--being-deleted does not fit", "--subnet");
    assert_refused(&["explain", "--stack", "a", "--with-vpc"], "--with-vpc does not fit", "--cluster");
    assert_refused(&["fix", "--all", "--with-groups"], "--with-groups does not fit", "--cluster");
    assert_refused(&["fix", "--vpc", "vpc-0123456789abcdef0", "--no-retry"], "--no-retry does not fit", "stack");
    assert_refused(&["fix", "--all", "--yes", "--cluster-is-gone", "ci-*"], "is a pattern", "exact names");
    assert_refused(&["guard", "--cluster", "a", "--cluster-is-gone", "ci-*", "--", "a"], "is a pattern", "exact names");
    assert_refused(&["guard", "--cluster", "a"], "required", "COMMAND");
    assert_refused(&["request", "--nodegroup", "a/b"], "cannot name a nodegroup", "fix --nodegroup");
    assert_refused(&["explain", "--nodegroup", "workers"], "CLUSTER/NAME", "ARN");
    assert_refused(&["explain", "--stack", "a", "--save", "-", "--json"], "standard output", "a file");
    assert_refused(&["fix", "--all", "--timeout", "soon"], "--timeout", "looks like 90s");
    assert_refused(&["request", "--stack", "a", "--wait", "--timeout", "20m"], "no region is set", "--region");
    assert_refused(&["guard", "--yes", "--", "a"], "required", "--drain");
    assert_refused(&["fix", "--yes"], "required", "--stack");
    assert_refused(&["fix", "--all", "--stack", "a"], "cannot be used with", "--help");
    assert_refused(&["explain", "--from", "a", "--json", "--format", "mermaid"], "different things", "one of them");
}

#[test]
fn the_demo_needs_no_account() {
    let text = run(&["demo"], 0);
    assert!(text.contains("Untouched") && text.contains("removed") && !text.contains('\u{1b}'), "{text}");
    let json: Value = serde_json::from_str(&run(&["demo", "--json"], 0)).unwrap();
    assert!(json["timeline"][0]["actor"].is_string() && json["reports"][0]["outcome"].is_string());
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&["completions", shell], 0).contains("cluster-is-gone"));
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    for args in [&["demo"][..], &["demo", "--json"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
    }
}

#[test]
fn every_example_in_the_help_parses() {
    let cli = Cli::command();
    let helps: Vec<_> =
        cli.get_subcommands().chain([&cli]).filter_map(|it| Some(it.get_after_help()?.to_string())).collect();
    let examples: Vec<_> =
        helps.iter().flat_map(|help| help.lines()).filter(|it| it.starts_with("  eks-janitor")).collect();
    assert!(examples.len() > 15);
    for example in examples {
        let words = example.split_whitespace().take_while(|word| ![">", "&&"].contains(word));
        assert!(Cli::try_parse_from(words).is_ok(), "{example}");
    }
}
