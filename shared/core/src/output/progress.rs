//! Terraform's progress lines, plain or with `-json`. A large destroy prints little else, so they are read without
//! regular expressions:
//!
//! ```text
//! module.vpc.aws_subnet.private[0]: Destroying... [id=subnet-0c3d4e5f607182930]
//! module.vpc.aws_subnet.private[0]: Still destroying... [id=subnet-0c3d4e5f607182930, 9m50s elapsed]
//! module.vpc.aws_subnet.private[0]: Destruction complete after 9m55s
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::targets::{add, spec};
use super::{LOOK_BEHIND, MAX_TARGETS, Output, Sign};
use crate::target::{SpecKind, TargetSpec};

const TYPES: [(&str, SpecKind); 8] = [
    ("aws_security_group.", SpecKind::SecurityGroup),
    ("aws_subnet.", SpecKind::Subnet),
    ("aws_vpc.", SpecKind::Vpc),
    ("aws_internet_gateway.", SpecKind::Gateway),
    ("aws_internet_gateway_attachment.", SpecKind::Gateway),
    ("aws_eks_cluster.", SpecKind::Cluster),
    ("aws_eks_node_group.", SpecKind::Nodegroup),
    ("aws_cloudformation_stack.", SpecKind::Stack),
];
/// Deleting a resource of one of these types waits for Kubernetes, and not for AWS.
const KUBERNETES_TYPES: [&str; 3] = ["kubernetes_", "helm_release.", "kubectl_manifest."];
/// The longest id is a stack's.
const MAX_ID_CHARS: usize = 300;

#[derive(Clone, Default)]
pub(super) struct Progress {
    /// By address, with the latest last. Two jobs in one log share their addresses, so one address may have several.
    underway: BTreeMap<String, Vec<Deletion>>,
    count: usize,
    /// Clusters, nodegroups and stacks, which matter for what they leave even once they have gone.
    lasting: BTreeSet<TargetSpec>,
    signs: BTreeSet<Sign>,
}

#[derive(Clone)]
struct Deletion {
    /// As the line has it.
    id: String,
    target: TargetSpec,
    /// How long it had taken when Terraform last said that it was still at it.
    seconds: Option<u64>,
}

impl Progress {
    /// Reads the lines whose verb starts in `starts`.
    pub fn read(&mut self, squeezed: &[u8], starts: Range<usize>) {
        let text = str::from_utf8(squeezed).expect("squeezed text is ASCII");
        let verbs = memchr::memmem::find_iter(&squeezed[starts.start..], "estr").map(|at| at + starts.start);
        for at in verbs.take_while(|at| *at < starts.end) {
            let (before, after) = (&text[at.saturating_sub(LOOK_BEHIND)..at], &text[at..]);
            if let Some(rest) = after.strip_prefix("estroying") {
                if let Some(address) = before.strip_suffix(":D").filter(|_| rest.starts_with("...")) {
                    self.note_destroying(address, rest, false);
                } else if let Some(address) = before.strip_suffix(":Stilld") {
                    self.note_destroying(address, rest, true);
                }
            } else if let Some((address, rest)) =
                before.strip_suffix(":D").zip(after.strip_prefix("estructioncomplete"))
            {
                self.note_complete(address, rest.strip_prefix("after").and_then(seconds_in));
            }
        }
    }

    fn note_destroying(&mut self, before: &str, rest: &str, is_still: bool) {
        self.signs.extend([Sign::Terraform, Sign::Deletion]);
        let Some((address, kind)) = address_in(before) else {
            let last_part = &before[before.len().saturating_sub(120)..];
            if is_still && !self.signs.contains(&Sign::Kubernetes) {
                self.signs.extend(KUBERNETES_TYPES.iter().any(|it| last_part.contains(it)).then_some(Sign::Kubernetes));
            }
            return;
        };
        let (id, elapsed) = id_and_time(rest.trim_start_matches('.'));
        let seconds = is_still.then(|| seconds_in(elapsed).unwrap_or(0));
        // With `-json` only the first line has the id, and Terraform cuts a long one short.
        let is_it = |deletion: &Deletion| deletion.id == id || id.is_empty() || id.contains("...");
        if let Some(deletions) = self.underway.get_mut(address)
            && let Some(position) = deletions.iter().rposition(is_it)
        {
            deletions[position].seconds = seconds;
            deletions[position..].rotate_left(1);
        } else if self.count >= MAX_TARGETS {
            self.signs.insert(Sign::TooManyTargets);
        } else if let Some(target) = target_of(kind, id) {
            add(&mut self.lasting, (!kind.is_network()).then(|| target.clone()));
            self.underway.entry(address.into()).or_default().push(Deletion { id: id.into(), target, seconds });
            self.count += 1;
        }
    }

    /// The line has no id. It cannot be about a deletion that had already taken longer than it says.
    fn note_complete(&mut self, before: &str, took: Option<u64>) {
        let Some((address, _)) = address_in(before) else { return };
        let Some(deletions) = self.underway.get_mut(address) else { return };
        if let Some(position) = deletions.iter().rposition(|it| took.is_none() || it.seconds <= took) {
            deletions.remove(position);
            self.count -= 1;
        }
        if deletions.is_empty() {
            self.underway.remove(address);
        }
    }

    pub fn add_to(self, output: &mut Output) {
        for Deletion { target, seconds, .. } in self.underway.into_values().flatten() {
            output.unfinished.extend(seconds.map(|_| target.clone()));
            output.deleting.insert(target);
        }
        output.deleting.extend(self.lasting);
        output.signs.extend(self.signs);
    }
}

/// The address with which `text` ends, from its type on, if that type can be a target. Squeezed text does not show where
/// a module's path begins, so that is left out.
fn address_in(text: &str) -> Option<(&str, SpecKind)> {
    let text = text.strip_suffix(')').and_then(|it| it.rsplit_once("(deposed")).map_or(text, |(before, _)| before);
    let without_index = match text.strip_suffix(']') {
        Some(rest) => &rest[..rest.rfind('[')?],
        // Terraform 0.11 writes an index as `.0`.
        None => text.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('.').unwrap_or(text),
    };
    let up_to_name = &without_index[..=without_index.rfind('.')?];
    let (name, kind) = TYPES.iter().find(|(name, _)| up_to_name.ends_with(name))?;
    let is_name = without_index[up_to_name.len()..].bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
    is_name.then(|| (&text[up_to_name.len() - name.len()..], *kind))
}

/// Splits `[id=ID,TIME]`, `(ID:ID,TIME)`, `[id=ID]` or `[TIME]`. The time comes with all that follows it.
fn id_and_time(text: &str) -> (&str, &str) {
    let Some(rest) = text.strip_prefix("[id=").or_else(|| text.strip_prefix("(ID:")) else {
        return ("", text.trim_start_matches(['[', '(']));
    };
    let end = rest.bytes().take(MAX_ID_CHARS).position(|byte| b",])".contains(&byte));
    end.map_or(("", ""), |end| (&rest[..end], &rest[end + 1..]))
}

/// A gateway's attachment has the id `GATEWAY:VPC`.
fn target_of(kind: SpecKind, id: &str) -> Option<TargetSpec> {
    spec(kind, if kind == SpecKind::Gateway { id.split(':').next()? } else { id })
}

/// The time, such as `1h2m10s`, with which `text` begins.
fn seconds_in(text: &str) -> Option<u64> {
    let (mut total, mut number) = (0_u64, 0_u64);
    for byte in text.bytes().take(12) {
        match byte {
            b'0'..=b'9' => number = number * 10 + u64::from(byte - b'0'),
            b'h' | b'm' => (total, number) = ((total + number) * 60, 0),
            b's' => return Some(total + number),
            _ => break,
        }
    }
    None
}
