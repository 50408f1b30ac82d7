//! Reads what a destroy prints: what it is deleting, what it failed on, and how it ended. That proves nothing by itself.
//!
//! The same [`Reader`] serves `--from-error` and `guard`. It takes the output in pieces and keeps none of it, so a
//! gigabyte costs no more memory than a kilobyte.
//!
//! `text` strips colours and runners' prefixes, `patterns` lists the kinds of statement, `statements` says what each
//! kind means, and `progress` follows Terraform's progress lines.

mod patterns;
mod progress;
mod statements;
mod targets;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;

use progress::Progress;
use serde::{Deserialize, Serialize};
use statements::Statements;

use crate::target::TargetSpec;

/// The most that `--from-error` reads. That is ten times the log of a large destroy with `TF_LOG` off.
pub const MAX_BYTES: u64 = 64 << 20;
/// No list of an [`Output`] grows past this.
pub const MAX_TARGETS: usize = 2000;
/// Output is read in blocks of whole lines. A line that is longer than this is read as several.
const BLOCK_BYTES: usize = 128 << 10;
/// A statement may reach this far past its start, not counting white space.
const LOOK_AHEAD: usize = 1200;
/// The address in a progress line may begin this far before the word "destroying".
const LOOK_BEHIND: usize = 400;

/// What a command's output shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// What the command says that it is deleting, or has deleted if that is a cluster, a nodegroup or a stack.
    pub deleting: BTreeSet<TargetSpec>,
    /// What its errors say could not be deleted.
    pub failed: BTreeSet<TargetSpec>,
    /// What it had been waiting for, and did not say was deleted.
    pub unfinished: BTreeSet<TargetSpec>,
    /// What to look at if none of those is stuck, such as the cluster that eksctl was deleting.
    pub hints: BTreeSet<TargetSpec>,
    /// The region, if the output shows just one.
    pub region: Option<String>,
    /// The stacks that import what a stack exports, and so keep that stack from being deleted.
    pub importers: BTreeSet<String>,
    pub signs: BTreeSet<Sign>,
}

/// Something that the output shows, and that is about no one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sign {
    Eksctl,
    Terraform,
    /// The command began to delete a resource of any type.
    Deletion,
    /// The command began to create or modify a resource of any type.
    Creation,
    /// Somebody stopped the command, or answered no.
    Interruption,
    /// An error that names no target, or that says the caller was denied.
    OtherError,
    /// An error of Kubernetes' or Helm's.
    Kubernetes,
    UnevictablePods,
    /// An error speaks of a stack's termination protection.
    Protection,
    /// EKS refused to delete a cluster, because that still has a nodegroup, a Fargate profile or a capability.
    ClusterInUse,
    /// CloudFormation could not take a stack's service role.
    RoleCannotBeAssumed,
    /// It names over [`MAX_TARGETS`] things that are stuck, so some are left out.
    TooManyTargets,
}

impl Output {
    /// What was refused, timed out or was last waited for.
    pub fn stuck(&self) -> impl Iterator<Item = &TargetSpec> {
        self.failed.union(&self.unfinished)
    }

    pub fn shows(&self, sign: Sign) -> bool {
        self.signs.contains(&sign)
    }

    /// Adds what the command's other stream shows.
    pub fn merge(&mut self, other: Self) {
        self.deleting.extend(other.deleting);
        self.failed.extend(other.failed);
        self.unfinished.extend(other.unfinished);
        self.hints.extend(other.hints);
        self.region = self.region.take().or(other.region);
        self.importers.extend(other.importers);
        self.signs.extend(other.signs);
    }
}

/// Reads one stream of output.
#[derive(Clone, Default)]
pub struct Reader {
    /// The bytes that have not been read yet. They are less than a block.
    unread: Vec<u8>,
    /// The end of the text so far, as [`text::squeeze`] gives it.
    squeezed: Vec<u8>,
    /// The statements that start before this place in `squeezed` have been read.
    read_up_to: usize,
    statements: Statements,
    progress: Progress,
}

impl Reader {
    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(BLOCK_BYTES) {
            self.unread.extend_from_slice(piece);
            if self.unread.len() >= BLOCK_BYTES {
                self.read_block(self.end_of_last_line().unwrap_or(self.unread.len()), LOOK_AHEAD);
            }
        }
    }

    /// What the whole lines so far show, while more may come.
    pub fn so_far(&mut self) -> Output {
        self.read_block(self.end_of_last_line().unwrap_or(0), LOOK_AHEAD);
        let mut finished = self.clone();
        finished.unread.clear();
        finished.finish()
    }

    pub fn finish(mut self) -> Output {
        self.read_block(self.unread.len(), 0);
        self.statements.into_output(self.progress)
    }

    fn end_of_last_line(&self) -> Option<usize> {
        memchr::memrchr2(b'\n', b'\r', &self.unread).map(|position| position + 1)
    }

    /// Reads the first `length` unread bytes. The statements that start in the last `held_back` bytes of the squeezed
    /// text are left for the next block, since they may not be whole yet.
    fn read_block(&mut self, length: usize, held_back: usize) {
        let lines = text::without_colours(&self.unread[..length]);
        self.unread.drain(..length);
        self.statements.read_lines(&lines);
        text::squeeze(&lines, &mut self.squeezed);

        let starts = self.read_up_to..self.squeezed.len().saturating_sub(held_back).max(self.read_up_to);
        self.statements.read_squeezed(&self.squeezed, starts.clone());
        self.progress.read(&self.squeezed, starts.clone());
        let forgotten = starts.end.saturating_sub(LOOK_BEHIND);
        self.squeezed.drain(..forgotten);
        self.read_up_to = starts.end - forgotten;
    }
}

/// Lets `io::copy` feed it.
impl std::io::Write for Reader {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn read(text: &str) -> Output {
    let mut reader = Reader::default();
    reader.feed(text.as_bytes());
    reader.finish()
}
