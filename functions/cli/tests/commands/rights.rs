//! Holds the rights that the docs list to the calls that the adapters make.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const RETRIES: [&str; 2] = ["cloudformation:DeleteStack", "eks:DeleteNodegroup"];

fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

/// Whatever stands between two `marks` and looks like `service:Action`.
fn actions(text: &str, marks: &[char]) -> BTreeSet<String> {
    let is_action = |(service, name): (&str, &str)| {
        !service.is_empty()
            && service.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
            && name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.bytes().all(|b| b.is_ascii_alphabetic())
    };
    text.split(marks).filter(|it| it.split_once(':').is_some_and(is_action)).map(str::to_owned).collect()
}

/// The actions in a file of the adapters, or anywhere under a folder of them but in their tests.
fn called_in(adapters: impl AsRef<Path>) -> BTreeSet<String> {
    let path = in_repository("shared/aws/src").join(adapters);
    if path.is_file() {
        return actions(&read(path), &['"']);
    }
    let inside = fs::read_dir(path).unwrap().map(|it| it.unwrap().path());
    inside.filter(|it| it.file_stem().is_some_and(|stem| stem != "tests")).flat_map(called_in).collect()
}

fn called() -> BTreeSet<String> {
    &called_in("cloud") | &called_in("stacks.rs")
}

fn changes(actions: &BTreeSet<String>) -> BTreeSet<&str> {
    let is_read = |it: &str| [":Describe", ":Get", ":List", ":Query"].iter().any(|verb| it.contains(verb));
    actions.iter().map(String::as_str).filter(|it| !is_read(it)).collect()
}

#[test]
fn the_guards_policy_allows_every_read_and_no_change_that_it_cannot_make() {
    let page = read("docs/terraform.md");
    let policy = page.split("```json").nth(1).and_then(|it| it.split("```").next()).unwrap();
    serde_json::from_str::<serde_json::Value>(policy).unwrap();
    let (allowed, mut needed) = (actions(policy, &['"']), called());
    needed.retain(|it| !RETRIES.contains(&it.as_str()) && it != "ec2:TerminateInstances");
    assert_eq!(needed.difference(&allowed).collect::<Vec<_>>(), [""; 0], "add these to docs/terraform.md");
    assert_eq!(changes(&allowed), changes(&needed));
}

#[test]
fn the_commands_page_adds_what_only_fix_and_doctor_need() {
    let listed = actions(&(read("docs/cli.md") + &read("docs/terraform.md")), &['"', '`']);
    assert!(called().len() > 50);
    assert_eq!(called().difference(&listed).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(called_in("deployment").difference(&listed).collect::<Vec<_>>(), [""; 0]);
}
