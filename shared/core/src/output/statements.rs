//! Gathers what the statements in an output say, and makes an [`Output`] of that.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;
use regex::bytes::Captures;

use super::patterns::{DENIED, HELD, Meaning, NEXT_ERROR, OF_LINES, OF_SQUEEZED_TEXT};
use super::progress::Progress;
use super::targets::{add, spec};
use super::text::ERROR_MARK;
use super::{LOOK_AHEAD, Output, Sign};
use crate::model::is_region;
use crate::target::{SpecKind, TargetSpec};

/// The cause of an error is looked for this far after the words that name its resource.
const CAUSE_WITHIN: usize = 700;
/// Words that follow "cluster" or "stack" in a sentence, and are not its name.
const NO_NAMES: [&str; 9] =
    ["and", "resources", "resource", "stack", "stacks", "role", "nodegroup", "nodegroups", "error"];

#[derive(Clone, Default)]
pub(super) struct Statements {
    output: Output,
    /// The janitor must not finish what its caller was forbidden to do, so these are no targets.
    denied: BTreeSet<TargetSpec>,
    awaited_stacks: BTreeSet<TargetSpec>,
    created_stacks: BTreeSet<TargetSpec>,
    cdk_began: BTreeSet<TargetSpec>,
    cdk_ended: BTreeSet<TargetSpec>,
    last_listed_stack: Option<TargetSpec>,
    last_resorts: BTreeSet<TargetSpec>,
    /// The regions that a tool or an endpoint names, and those in ARNs. Two of either are as good as none.
    stated_regions: BTreeSet<String>,
    arn_regions: BTreeSet<String>,
}

impl Statements {
    pub fn read_lines(&mut self, lines: &[u8]) {
        for (pattern, meaning) in OF_LINES.found_in(lines) {
            if let Meaning::Shows(sign) = meaning {
                self.output.signs.insert(sign);
                continue;
            }
            for statement in pattern.captures_iter(lines) {
                let rest = &lines[statement.get_match().end()..];
                let rest_of_line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len()).min(CAUSE_WITHIN)];
                self.note(meaning, subject(&statement), !DENIED.is_match(rest_of_line));
            }
        }
    }

    /// Reads the statements that start in `starts`.
    pub fn read_squeezed(&mut self, squeezed: &[u8], starts: Range<usize>) {
        let text = &squeezed[starts.start..];
        for (pattern, meaning) in OF_SQUEEZED_TEXT.found_in(text) {
            if let Meaning::Shows(sign) = meaning {
                self.output.signs.insert(sign);
                continue;
            }
            for statement in pattern.captures_iter(text).take_while(|it| it.get_match().start() < starts.len()) {
                let cause = cause_after(&text[statement.get_match().end()..], meaning);
                if meaning != Meaning::WentWrong || DENIED.is_match(cause) || HELD.is_match(cause) {
                    self.note(meaning, subject(&statement), !DENIED.is_match(cause));
                }
            }
        }
        let mut errors = memchr::memchr_iter(ERROR_MARK, &text[..starts.len()]);
        if !self.output.shows(Sign::OtherError) && errors.any(|mark| !names_target(&text[mark + 1..])) {
            self.output.signs.insert(Sign::OtherError);
        }
        for arn in memchr::memmem::find_iter(text, "arn:aws").take_while(|start| *start < starts.len()) {
            let region = text[arn..].split(|byte| *byte == b':').nth(3).and_then(|it| str::from_utf8(it).ok());
            if let Some(region) = region.filter(|it| !self.arn_regions.contains(*it) && is_region(it)) {
                add(&mut self.arn_regions, [region.to_owned()]);
            }
        }
    }

    /// `is_allowed` is false if the statement goes on to say that the caller was denied.
    fn note(&mut self, meaning: Meaning, subject: &str, is_allowed: bool) {
        let names = || subject.split([',', ' ']).filter(|name| !name.is_empty() && !NO_NAMES.contains(name));
        let specs = |kind| names().filter_map(move |name| spec(kind, name));
        let ec2_ids = || names().filter_map(TargetSpec::recognise);
        let output = &mut self.output;
        let is_full = match meaning {
            Meaning::WentWrong if !is_allowed => add(&mut self.denied, ec2_ids()),
            Meaning::WentWrong | Meaning::Refused => add(&mut output.failed, ec2_ids()),
            Meaning::Failed(kind) => add(&mut output.failed, specs(kind)),
            Meaning::Deleting(kind) => add(&mut output.deleting, specs(kind)),
            Meaning::AwaitsStack => add(&mut self.awaited_stacks, specs(SpecKind::Stack)),
            Meaning::CreatesStack => add(&mut self.created_stacks, specs(SpecKind::Stack)),
            // By default the CDK names a stack after its construct's path.
            Meaning::CdkBegins => add(&mut self.cdk_began, spec(SpecKind::Stack, &subject.replace('/', "-"))),
            Meaning::CdkEnds => add(&mut self.cdk_ended, spec(SpecKind::Stack, &subject.replace('/', "-"))),
            Meaning::Listed if subject.is_empty() => add(&mut output.failed, self.last_listed_stack.clone()),
            Meaning::Listed => {
                self.last_listed_stack = spec(SpecKind::Stack, subject);
                false
            }
            Meaning::Hint(kind) => add(&mut output.hints, specs(kind)),
            Meaning::LastResort(kind) => add(&mut self.last_resorts, specs(kind)),
            Meaning::Importers => add(&mut output.importers, names().map(str::to_owned)),
            Meaning::Region => add(&mut self.stated_regions, [subject.to_lowercase()]),
            Meaning::Shows(sign) => add(&mut output.signs, [sign]),
        };
        output.signs.extend(is_full.then_some(Sign::TooManyTargets));
    }

    pub fn into_output(self, progress: Progress) -> Output {
        let mut output = self.output;
        let awaited = self.awaited_stacks.difference(&self.created_stacks).cloned().collect_vec();
        let cdk_unfinished = self.cdk_began.difference(&self.cdk_ended).cloned().collect_vec();
        // An error or a row gives the stack's real name, which need not follow from the construct's path.
        let names_stack = output.failed.iter().chain(&output.deleting).any(|it| it.kind == SpecKind::Stack);
        output.unfinished.extend(cdk_unfinished.into_iter().filter(|_| !names_stack));
        let announced = output.deleting.iter().filter(|it| !self.cdk_ended.contains(it));
        output.unfinished.extend(announced.cloned().chain(awaited.clone()).collect_vec());
        output.deleting.extend(awaited.into_iter().chain(self.cdk_began));
        output.signs.extend((!output.deleting.is_empty()).then_some(Sign::Deletion));
        progress.add_to(&mut output);
        for list in [&mut output.deleting, &mut output.failed, &mut output.unfinished] {
            list.retain(|target| !self.denied.contains(target));
        }
        if output.stuck().next().is_none() && output.hints.is_empty() && !output.shows(Sign::Creation) {
            output.hints = self.last_resorts;
        }
        let of_targets = output.stuck().filter_map(|it| it.region().map(str::to_owned)).collect();
        let nearest = [of_targets, self.stated_regions, self.arn_regions].into_iter().find(|it| !it.is_empty());
        output.region = nearest.and_then(|regions| regions.into_iter().exactly_one().ok());
        output
    }
}

/// What the match has captured, in whichever of its alternatives.
fn subject<'t>(statement: &Captures<'t>) -> &'t str {
    let captured = statement.iter().skip(1).flatten().next();
    captured.and_then(|it| str::from_utf8(it.as_bytes()).ok()).unwrap_or_default()
}

/// The part of `rest` that gives the cause of a statement. Only [`Meaning::WentWrong`] depends on one.
fn cause_after(rest: &[u8], meaning: Meaning) -> &[u8] {
    let cause = &rest[..if meaning == Meaning::WentWrong { rest.len().min(CAUSE_WITHIN) } else { 0 }];
    NEXT_ERROR.find(cause).map_or(cause, |next| &cause[..next.start()])
}

/// Whether the error with which `text` begins is about a deletion that the janitor could help.
fn names_target(text: &[u8]) -> bool {
    let error = &text[..memchr::memchr(ERROR_MARK, text).unwrap_or(text.len()).min(LOOK_AHEAD)];
    let is_about_target = |(_, meaning)| match meaning {
        Meaning::WentWrong => HELD.is_match(error),
        meaning => matches!(meaning, Meaning::Refused | Meaning::Failed(_)),
    };
    !DENIED.is_match(error) && OF_SQUEEZED_TEXT.found_in(error).any(is_about_target)
}
