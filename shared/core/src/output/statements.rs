//! Gathers what the statements in an output say, and makes an [`Output`] of that.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::bytes::{Match, Regex};

use super::patterns::{DENIED, HELD, Meaning, NEXT_ERROR, OF_LINES, OF_SQUEEZED_TEXT};
use super::progress::Progress;
use super::targets::{add, spec};
use super::text::ERROR_MARK;
use super::{LOOK_AHEAD, MAX_TARGETS, Output, Sign};
use crate::model::is_region;
use crate::target::{SpecKind, TargetSpec};

/// The cause of an error is looked for this far after the words that name its resource.
const CAUSE_WITHIN: usize = 700;
/// A tool makes a few different statements about each target.
const MAX_REMEMBERED: usize = 4 * MAX_TARGETS;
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
    /// The hashes of recent statements.
    already_noted: HashSet<u64>,
}

impl Statements {
    pub fn read_lines(&mut self, lines: &[u8]) {
        let denials = Places::of(&DENIED, lines);
        for (pattern, meaning) in OF_LINES.found_in(lines) {
            if let Meaning::Shows(sign) = meaning {
                self.output.signs.insert(sign);
                continue;
            }
            for statement in pattern.find_iter(lines) {
                let is_allowed = !denials.any_in(&within(lines, statement.end(), CAUSE_WITHIN, b'\n'));
                if self.is_news(meaning, statement, is_allowed) {
                    self.note(meaning, subject(pattern, lines, statement), is_allowed);
                }
            }
        }
    }

    /// Reads the statements that start in `starts`.
    pub fn read_squeezed(&mut self, squeezed: &[u8], starts: Range<usize>) {
        let text = &squeezed[starts.start..];
        let [denials, blockages, next_errors] = [&DENIED, &HELD, &NEXT_ERROR].map(|it| Places::of(it, text));
        // These are the places of the statements about a deletion that the janitor could help.
        let mut helpable = Vec::new();
        for (pattern, meaning) in OF_SQUEEZED_TEXT.found_in(text) {
            if let Meaning::Shows(sign) = meaning {
                self.output.signs.insert(sign);
                continue;
            }
            for statement in pattern.find_iter(text) {
                let mut is_allowed = true;
                if meaning == Meaning::WentWrong {
                    let mut cause = within(text, statement.end(), CAUSE_WITHIN, ERROR_MARK);
                    cause.end = next_errors.first_in(&cause).unwrap_or(cause.end);
                    is_allowed = !denials.any_in(&cause);
                    if is_allowed && !blockages.any_in(&cause) {
                        continue;
                    }
                }
                if matches!(meaning, Meaning::WentWrong | Meaning::Refused | Meaning::Failed(_)) {
                    helpable.push(statement.start());
                }
                if statement.start() < starts.len() && self.is_news(meaning, statement, is_allowed) {
                    self.note(meaning, subject(pattern, text, statement), is_allowed);
                }
            }
        }
        helpable.sort_unstable();
        let marks = memchr::memchr_iter(ERROR_MARK, &text[..starts.len()]);
        let mut errors = marks.map(|mark| within(text, mark + 1, LOOK_AHEAD, ERROR_MARK));
        if errors.any(|error| first_in(&helpable, &error).is_none() || denials.any_in(&error)) {
            self.output.signs.insert(Sign::OtherError);
        }
        for arn in memchr::memmem::find_iter(text, "arn:aws").take_while(|start| *start < starts.len()) {
            let region = text[arn..].split(|byte| *byte == b':').nth(3).and_then(|it| str::from_utf8(it).ok());
            if let Some(region) = region.filter(|it| !self.arn_regions.contains(*it) && is_region(it)) {
                add(&mut self.arn_regions, [region.to_owned()]);
            }
        }
    }

    /// Whether a statement could add anything. A tool that waits repeats itself for hours, and finding the subject of a
    /// statement costs more than all the rest of reading it. What a listing's statement means depends on the one before.
    fn is_news(&mut self, meaning: Meaning, statement: Match<'_>, is_allowed: bool) -> bool {
        if self.already_noted.len() >= MAX_REMEMBERED {
            self.already_noted.clear();
        }
        let hash = self.already_noted.hasher().hash_one((meaning, statement.as_bytes(), is_allowed));
        meaning == Meaning::Listed || self.already_noted.insert(hash)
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

/// What the pattern captures in a statement that it has found, in whichever of its alternatives.
fn subject<'t>(pattern: &Regex, text: &'t [u8], statement: Match<'t>) -> &'t str {
    let captured = pattern.captures_at(text, statement.start()).and_then(|it| it.iter().skip(1).flatten().next());
    captured.and_then(|it| str::from_utf8(it.as_bytes()).ok()).unwrap_or_default()
}

/// The part of `text` from `start` up to the next `end_mark`, or `limit` bytes if that is less.
fn within(text: &[u8], start: usize, limit: usize, end_mark: u8) -> Range<usize> {
    let rest = &text[start..text.len().min(start + limit)];
    start..start + memchr::memchr(end_mark, rest).unwrap_or(rest.len())
}

/// The places where a pattern's matches start in a block of text. One search of the block, made when first needed, is
/// much faster than a search after each of its statements.
struct Places<'t> {
    pattern: &'static LazyLock<Regex>,
    text: &'t [u8],
    starts: OnceCell<Vec<usize>>,
}

impl<'t> Places<'t> {
    fn of(pattern: &'static LazyLock<Regex>, text: &'t [u8]) -> Self {
        Self { pattern, text, starts: OnceCell::new() }
    }

    fn first_in(&self, part: &Range<usize>) -> Option<usize> {
        first_in(self.starts.get_or_init(|| self.pattern.find_iter(self.text).map(|it| it.start()).collect()), part)
    }

    fn any_in(&self, part: &Range<usize>) -> bool {
        self.first_in(part).is_some()
    }
}

fn first_in(sorted: &[usize], part: &Range<usize>) -> Option<usize> {
    sorted.get(sorted.partition_point(|place| *place < part.start)).copied().filter(|place| *place < part.end)
}
