//! Takes off a command's output what terminals and CI runners have put on it.

use super::patterns::{EXIT_LINE, PREFIX};

/// Stands before each line of the squeezed text that begins an error.
pub(super) const ERROR_MARK: u8 = 1;

const ESCAPE: u8 = 0x1b;
/// Text that was copied from a web page or a chat has these in place of spaces.
const NO_BREAK_SPACE: &str = "\u{a0}";
/// How logs spell the escape character when they do not keep it.
const SPELT_ESCAPES: [&[u8]; 5] = [b"\x1b", b"^[", br"\033", br"\u001b", br"\x1b"];
/// No prefix, with any text after it, fits in a shorter line. A progress spinner prints millions of those.
const SHORTEST_PREFIXED_LINE: usize = 5;

/// Keeps printable ASCII, tabs and line ends. Symbols go, because a wrong encoding mangles them.
pub(super) fn without_colours(raw: &[u8]) -> Vec<u8> {
    let (mut plain, mut rest) = (Vec::with_capacity(raw.len()), raw);
    while let Some(bracket) = memchr::memchr(b'[', rest) {
        let (before, after) = (&rest[..bracket], &rest[bracket + 1..]);
        let arguments = after.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b';' | b'?')).count();
        let is_code = match after.get(arguments) {
            Some(letter) if before.last() == Some(&ESCAPE) => letter.is_ascii_alphabetic(),
            Some(letter) => *letter == b'm' && arguments > 0,
            None => false,
        };
        if is_code {
            plain.extend_from_slice(before);
            let escape = SPELT_ESCAPES.iter().find(|escape| plain.ends_with(escape));
            plain.truncate(plain.len() - escape.map_or(0, |escape| escape.len()));
            rest = &after[arguments + 1..];
        } else {
            plain.extend_from_slice(&rest[..=bracket]);
            rest = after;
        }
    }
    plain.extend_from_slice(rest);
    for start in memchr::memmem::find_iter(&plain, NO_BREAK_SPACE).collect::<Vec<_>>() {
        plain[start] = b' ';
    }
    for byte in &mut plain {
        *byte = if *byte == b'\r' { b'\n' } else { *byte };
    }
    keep_only(&mut plain, 0, |byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n'));
    plain
}

/// Adds these lines to `squeezed` without their prefixes and with no white space at all. A terminal can wrap a line
/// anywhere, even inside an id, and this makes that invisible.
pub(super) fn squeeze(lines: &[u8], squeezed: &mut Vec<u8>) {
    let (start, mut copied_up_to, mut line_start) = (squeezed.len(), 0, 0);
    for line_end in memchr::memchr_iter(b'\n', lines).chain([lines.len()]) {
        if line_end - line_start >= SHORTEST_PREFIXED_LINE {
            let line = without_prefix(&lines[line_start..line_end]);
            squeezed.extend_from_slice(&lines[copied_up_to..line_start]);
            squeezed.extend(begins_error(line).then_some(ERROR_MARK));
            copied_up_to = line_end - line.len();
        }
        line_start = line_end + 1;
    }
    squeezed.extend_from_slice(&lines[copied_up_to..]);
    // Box drawing survives a bad encoding as question marks.
    keep_only(squeezed, start, |byte| byte == ERROR_MARK || (byte > b' ' && byte != b'|' && byte != b'?'));
}

fn without_prefix(line: &[u8]) -> &[u8] {
    // `gh run view --log` puts a job and a step before the time, each with a tab after it.
    let is_year = |text: &[u8]| text.starts_with(b"20") && text.get(4) == Some(&b'-');
    let second_tab = memchr::memchr_iter(b'\t', line).nth(1).filter(|tab| is_year(&line[tab + 1..]));
    let line = second_tab.map_or(line, |tab| &line[tab + 1..]);
    PREFIX.find(line).map_or(line, |prefix| &line[prefix.end()..])
}

/// A wrapper's own line about its command's exit status is no error of its own.
fn begins_error(line: &[u8]) -> bool {
    let starts: [&[u8]; 6] =
        [b"Error:", b"Error ", b"error:", b"An error occurred", b"aws: [ERROR]", br#"{"@level":"error""#];
    starts.iter().any(|start| line.starts_with(start)) && !EXIT_LINE.is_match(line)
}

/// Does what `Vec::retain` does, from `start` on. It has no branch to mispredict, which makes it three times as fast.
fn keep_only(bytes: &mut Vec<u8>, start: usize, is_kept: impl Fn(u8) -> bool) {
    let (tail, mut kept) = (&mut bytes[start..], 0);
    for position in 0..tail.len() {
        let byte = tail[position];
        tail[kept] = byte;
        kept += usize::from(is_kept(byte));
    }
    bytes.truncate(start + kept);
}
