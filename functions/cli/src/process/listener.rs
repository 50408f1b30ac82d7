//! Reads the output of one run of the command, on threads of its own, so that a slow AWS never stalls the command.

use std::io;
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use janitor_core::output::{Output, Reader};

use super::locked;
use super::stream::{Relayed, Stream, go_to_one_place};

const PIECE_BYTES: usize = 64 << 10;
/// So many pieces may wait for the reader. This limit is what keeps the guard's memory the same for any output.
const MAX_WAITING_PIECES: usize = 32;
/// The guard learns what the output shows once the command has paused for this long.
const PAUSE: Duration = Duration::from_millis(20);
/// It also learns that this often, for a command that never pauses.
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// More than a pipe can hold. What comes later, after the command's exit, is from a process that it left running.
const MAX_BYTES_AFTER_EXIT: usize = 1 << 20;

pub(super) struct Listener {
    /// Each stream closes when its thread ends, which tells the command that nobody reads it any more.
    streams: Vec<Weak<Stream>>,
    /// What each of those streams has shown.
    readings: Mutex<Vec<Reading>>,
    reading_finished: Condvar,
    has_command_exited: AtomicBool,
    on_new_output: Box<dyn Fn() + Send + Sync>,
}

#[derive(Clone, Default, PartialEq)]
struct Reading {
    output: Output,
    is_finished: bool,
}

impl Listener {
    /// Redirects the output of `command`, which must be dropped once it has been started.
    pub fn attach(command: &mut Command, on_new_output: impl Fn() + Send + Sync + 'static) -> io::Result<Arc<Self>> {
        let (out, commands_out) = Stream::to(io::stdout().as_fd())?;
        let mut streams = vec![Arc::new(out)];
        // One stream for both keeps the order in which the command wrote to them.
        if go_to_one_place()? {
            command.stderr(commands_out.try_clone()?);
        } else {
            let (error, commands_error) = Stream::to(io::stderr().as_fd())?;
            command.stderr(commands_error);
            streams.push(Arc::new(error));
        }
        command.stdout(commands_out);

        let listener = Arc::new(Self {
            streams: streams.iter().map(Arc::downgrade).collect(),
            readings: Mutex::new(vec![Reading::default(); streams.len()]),
            reading_finished: Condvar::new(),
            has_command_exited: AtomicBool::new(false),
            on_new_output: Box::new(on_new_output),
        });
        for (position, stream) in streams.into_iter().enumerate() {
            let (sender, receiver) = mpsc::sync_channel(MAX_WAITING_PIECES);
            let (relaying, reading) = (listener.clone(), listener.clone());
            thread::Builder::new().spawn(move || relaying.relay(&stream, &sender))?;
            thread::Builder::new().spawn(move || reading.read(position, &receiver))?;
        }
        Ok(listener)
    }

    pub fn output(&self) -> Output {
        let mut output = Output::default();
        for reading in locked(&self.readings).iter() {
            output.merge(reading.output.clone());
        }
        output
    }

    /// Returns whether any stream is a terminal, and so has taken the new size.
    pub fn resize(&self) -> bool {
        self.streams.iter().filter_map(Weak::upgrade).filter(|stream| stream.resize().is_ok()).count() > 0
    }

    /// For when the command has exited. Returns whether all that it printed was passed on and read within `limit`.
    pub fn catch_up(&self, limit: Duration) -> bool {
        self.has_command_exited.store(true, Ordering::Relaxed);
        let is_behind = |readings: &mut Vec<Reading>| readings.iter().any(|reading| !reading.is_finished);
        let waited = self.reading_finished.wait_timeout_while(locked(&self.readings), limit, is_behind);
        waited.map_or(true, |(_, wait)| !wait.timed_out())
    }

    fn relay(&self, stream: &Stream, reader: &SyncSender<Vec<u8>>) {
        let (mut buffer, mut bytes_after_exit) = (vec![0; PIECE_BYTES], 0);
        while bytes_after_exit <= MAX_BYTES_AFTER_EXIT {
            let had_exited = self.has_command_exited.load(Ordering::Relaxed);
            match stream.relay(&mut buffer) {
                Relayed::Bytes(piece) => {
                    bytes_after_exit += if had_exited { piece.len() } else { 0 };
                    // The output goes on being passed on even if the reader has failed.
                    let _ = reader.send(piece.to_vec());
                }
                Relayed::Quiet if had_exited => break,
                Relayed::Quiet => {}
                Relayed::Closed => return,
            }
        }
        // The command has left a process running, such as a Terraform that is still unlocking its state. If nothing can
        // take that one's output, nothing can be done about it either.
        let _ = stream.hand_over();
    }

    fn read(&self, position: usize, pieces: &Receiver<Vec<u8>>) {
        let mut reader = Reader::default();
        while let Ok(first) = pieces.recv() {
            let began = Instant::now();
            reader.feed(&first);
            while began.elapsed() < REPORT_EVERY {
                match pieces.recv_timeout(PAUSE) {
                    Ok(piece) => reader.feed(&piece),
                    Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => break,
                }
            }
            self.report(position, Reading { output: reader.so_far(), is_finished: false });
        }
        self.report(position, Reading { output: reader.finish(), is_finished: true });
        self.reading_finished.notify_all();
    }

    fn report(&self, position: usize, reading: Reading) {
        let before = std::mem::replace(&mut locked(&self.readings)[position], reading.clone());
        if before.output != reading.output {
            (self.on_new_output)();
        }
    }
}
