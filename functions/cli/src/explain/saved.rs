//! An inventory in a file, with the question that it answers.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use janitor_core::inventory::Inventory;
use janitor_core::job::{self, FormatError};
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use janitor_core::text::shorten;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::output;

pub const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Saved {
    pub version: u32,
    pub target: Target,
    pub settings: Settings,
    pub inventory: Inventory,
}

impl Saved {
    /// `-` is standard output.
    pub fn write(&self, path: &Path) -> Result<(), Failure> {
        let failure = |cause| format!("the inventory was not saved to {}: {cause}", path.display());
        let json = serde_json::to_string(self).expect("an inventory has only strings as keys") + "\n";
        if json.len() as u64 > MAX_BYTES {
            return Err(Failure::new(failure(too_large()), "Explain one subnet or security group instead."));
        }
        if path == "-" {
            return output::print(&json);
        }
        fs::write(path, json).map_err(|error| Failure::new(failure(error.to_string()), "Give --save another path."))
    }

    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let failure = |cause: String, remedy| {
            Failure::new(format!("{} cannot be explained: {}", path.display(), shorten(&cause, 300)), remedy)
        };
        let bytes = read_at_most(path)
            .map_err(|error| failure(error.to_string(), "Give --from a file that `explain --save` wrote."))?;
        job::open(&decode(&bytes)).map_err(|error| match error {
            FormatError::Newer(_) => failure(error.to_string(), "Upgrade eks-janitor to the release that saved it."),
            FormatError::Malformed(_) => failure(error.to_string(), "Copy it whole, or run `explain --save` again."),
        })
    }
}

fn too_large() -> String {
    format!("it is larger than {} MiB", MAX_BYTES >> 20)
}

fn read_at_most(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    match source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(io::Error::other(too_large())),
    }
}

/// Windows editors add a byte order mark, and PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> String {
    match bytes {
        [0xff, 0xfe, rest @ ..] => {
            let units: Vec<u16> = rest.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)).collect();
            String::from_utf16_lossy(&units)
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}
