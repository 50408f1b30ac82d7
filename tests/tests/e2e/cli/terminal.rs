//! What a guarded command finds on its terminal and its streams. Each test holds that against a run with no guard.

use std::io::{Read, Write};
use std::process::Stdio;

use janitor_tests::{Moto, binary, interpreter};
use serde_json::Value;

use super::{Ran, janitor};

/// Runs `words` on a real pseudo-terminal of 30 rows and 100 columns. Whenever the screen shows a step's first part, its
/// second is typed, or else the window is resized. With `errors`, standard error goes to a pipe.
const AT_A_TERMINAL: &str = r#"
import os, pty, termios
reader, writer = os.pipe()
pid, terminal = pty.fork()
if pid == 0:
    termios.tcsetwinsize(0, (30, 100))
    if errors:
        os.dup2(writer, 2)
    os.execv(words[0], words)
os.close(writer)
screen = b""
for awaited, typed in steps:
    while awaited.encode() not in screen:
        screen += os.read(terminal, 1000)
    os.write(terminal, typed.encode()) if typed else termios.tcsetwinsize(terminal, (50, 132))
try:
    while piece := os.read(terminal, 1000):
        screen += piece
except OSError:
    pass
status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
print(json.dumps({"status": status, "screen": screen.decode(), "errors": os.read(reader, 1000).decode()}))
"#;

/// Returns the exit status, the screen and standard error, which must be the same with the guard and without it.
fn at_a_terminal(script: &str, steps: &[(&str, &str)], pipes_errors: bool) -> Value {
    let (moto, guard, python) = (Moto::start(), binary("eks-janitor"), interpreter());
    let words = [guard.to_str().unwrap(), "guard", "--", &python, "-uc", script];
    let [guarded, plain] = [&words[..], &words[3..]].map(|words| {
        let (words, steps) = (serde_json::json!(words), serde_json::json!(steps));
        let setting = format!("words, steps, errors = {words}, {steps}, {}", u8::from(pipes_errors));
        serde_json::from_str::<Value>(&moto.python(&format!("{setting}{AT_A_TERMINAL}"))).unwrap()
    });
    assert_eq!(guarded, plain);
    guarded
}

#[test]
fn colours_and_line_ends_reach_the_screen_unchanged_and_in_order() {
    let script = r#"
import os, sys
print([os.isatty(it) for it in range(3)], *os.get_terminal_size(1))
for number in range(200):
    print(f"\x1b[31m{number}\x1b[0m\r|", file=[sys.stdout, sys.stderr][number % 2])
print("no line end", end="")
"#;
    let screen = at_a_terminal(script, &[], false)["screen"].take();
    assert!(screen.as_str().unwrap().starts_with("[True, True, True] 100 30\r\n\x1b[31m0\x1b[0m\r|\r\n"), "{screen}");
}

#[test]
fn standard_error_stays_apart_and_is_no_terminal_if_it_is_redirected() {
    let ran = at_a_terminal("import os, sys\nprint(os.isatty(1))\nprint(os.isatty(2), file=sys.stderr)", &[], true);
    assert_eq!([&ran["screen"], &ran["errors"]], ["True\r\n", "False\n"]);
}

#[test]
fn a_prompt_shows_before_its_line_ends_and_a_password_is_not_echoed() {
    let script = "import getpass\nprint('heard', input('Destroy? '), len(getpass.getpass('Password: ')))";
    let ran = at_a_terminal(script, &[("Destroy? ", "yes\n"), ("Password: ", "hunter2\n")], false);
    assert_eq!(ran["screen"], "Destroy? yes\r\nPassword: \r\nheard yes 7\r\n");
}

#[test]
fn a_new_window_size_reaches_the_command() {
    let script = r#"
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
print("ready")
while signal.sigwait([signal.SIGWINCH]) and os.get_terminal_size(1).columns == 100:
    pass
print(*os.get_terminal_size(1))
"#;
    assert_eq!(at_a_terminal(script, &[("ready", "")], false)["screen"], "ready\r\n132 50\r\n");
}

#[test]
fn much_output_is_passed_on_whole_and_takes_no_more_memory_than_a_little() {
    let moto = Moto::start();
    let megabytes_used = |lines: usize| {
        let script =
            format!("yes 'aws_subnet.a: Refreshing state...' | head -n {lines}; grep VmHWM /proc/$PPID/status >&2");
        let ran = Ran::of(janitor(&moto, &["guard", "--", "/bin/sh", "-c", &script]).env("PATH", "/usr/bin:/bin"));
        assert_eq!(ran.stdout.len(), lines * 34);
        ran.stderr.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() / 1000
    };
    let (little, much) = (megabytes_used(100_000), megabytes_used(1_500_000));
    assert!(much < little + 20, "{little} MB, and then {much} MB");
}

#[test]
fn a_reader_that_goes_away_ends_the_command_as_it_would_with_no_guard() {
    let mut guard = janitor(&Moto::start(), &["guard", "--", "/usr/bin/yes"]).stdout(Stdio::piped()).spawn().unwrap();
    guard.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(guard.wait().unwrap().code(), Some(141));
}

#[test]
fn a_process_that_the_command_leaves_running_keeps_its_output_and_does_not_hold_the_guard_up() {
    let (moto, script) = (Moto::start(), "exec 3<&0; /bin/cat <&3 & echo first");
    let mut guard = janitor(&moto, &["guard", "--", "/bin/sh", "-c", script]);
    let mut guard = guard.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (guard.stdin.take().unwrap(), guard.stdout.take().unwrap());
    assert!(guard.wait().unwrap().success());
    input.write_all(b"later\n").unwrap();
    drop(input);
    assert_eq!(std::io::read_to_string(output).unwrap(), "first\nlater\n");
}
