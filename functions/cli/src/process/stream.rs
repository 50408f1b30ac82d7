//! One of the command's output streams. The guard copies it, unchanged and at once, to its own stream of the same kind.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, read, retry_on_intr, write};
use rustix::termios::{OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetwinsize};

/// How long [`Stream::relay`] waits for the command to print something.
const QUIET_AFTER: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub(super) struct Stream {
    /// The guard reads here what the command writes.
    source: OwnedFd,
    /// The guard's own standard output or standard error.
    destination: OwnedFd,
}

pub(super) enum Relayed<'a> {
    Bytes(&'a [u8]),
    /// The command has printed nothing for a moment.
    Quiet,
    /// Nobody writes to the stream any more, or nobody reads the guard's own.
    Closed,
}

impl Stream {
    /// Also returns the end that the command writes to. That is a pseudo-terminal if `destination` is a terminal, so
    /// that the command prints its colours and progress as it would with no guard.
    pub fn to(destination: BorrowedFd<'_>) -> io::Result<(Self, OwnedFd)> {
        let (source, commands_end) = if destination.is_terminal() {
            let mut modes = tcgetattr(destination)?;
            // The real terminal turns each line feed into two characters, and that must not happen twice.
            modes.output_modes.remove(OutputModes::OPOST);
            let terminal = rustix_openpty::openpty(None, Some(&tcgetwinsize(destination)?))?;
            rustix::termios::tcsetattr(&terminal.user, OptionalActions::Now, &modes)?;
            (terminal.controller, terminal.user)
        } else {
            let (reader, writer) = io::pipe()?;
            (reader.into(), writer.into())
        };
        Ok((Self { source, destination: destination.try_clone_to_owned()? }, commands_end))
    }

    /// Gives the pseudo-terminal the size of the real one. Fails for a pipe, which has no size.
    pub fn resize(&self) -> io::Result<()> {
        Ok(tcsetwinsize(&self.source, tcgetwinsize(&self.destination)?)?)
    }

    /// Copies the next piece of output, and returns it.
    pub fn relay<'a>(&self, buffer: &'a mut [u8]) -> Relayed<'a> {
        if retry_on_intr(|| poll(&mut [PollFd::new(&self.source, PollFlags::IN)], Some(&QUIET_AFTER))) == Ok(0) {
            return Relayed::Quiet;
        }
        // A pseudo-terminal reports its end as an error.
        let Ok(length @ 1..) = retry_on_intr(|| read(&self.source, &mut *buffer)) else { return Relayed::Closed };
        match self.write_all(&buffer[..length]) {
            Err(Errno::PIPE) => Relayed::Closed,
            // After any other error, such as a full disk, a closed stream would kill a command that could have gone on.
            _ => Relayed::Bytes(&buffer[..length]),
        }
    }

    /// Leaves the copying to a `cat`, which can outlive the guard. A process that wrote to a closed stream would be killed.
    pub fn hand_over(&self) -> io::Result<Child> {
        let mut cat = Command::new("/bin/sh");
        cat.args(["-c", "exec cat"]).current_dir("/").process_group(0);
        cat.stdin(self.source.try_clone()?).stdout(self.destination.try_clone()?).stderr(Stdio::null()).spawn()
    }

    fn write_all(&self, mut bytes: &[u8]) -> Result<(), Errno> {
        while !bytes.is_empty() {
            match write(&self.destination, bytes) {
                Ok(written) => bytes = &bytes[written..],
                // Node.js puts a terminal or a pipe that it shares with the guard into non-blocking mode.
                Err(Errno::AGAIN | Errno::INTR) => {
                    retry_on_intr(|| poll(&mut [PollFd::new(&self.destination, PollFlags::OUT)], None))?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Whether the guard's standard output and standard error go to the same place, as they do on a terminal.
pub(super) fn go_to_one_place() -> io::Result<bool> {
    let (out, error) = (rustix::fs::fstat(io::stdout().as_fd())?, rustix::fs::fstat(io::stderr().as_fd())?);
    Ok((out.st_dev, out.st_ino) == (error.st_dev, error.st_ino))
}
