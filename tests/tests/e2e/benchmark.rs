//! `make benchmark` needs a release build, so nothing else would show that its stand-in no longer satisfies the gate.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use janitor_tests::{binary, interpreter, repository};

#[test]
fn the_benchmark_times_a_look_that_removes_its_leak() {
    let package = tempfile::tempdir().unwrap();
    for name in ["intake", "sweeper"] {
        let folder = package.path().join(name);
        fs::create_dir(&folder).unwrap();
        symlink(binary(name), folder.join("bootstrap")).unwrap();
        fs::write(folder.with_extension("zip"), "").unwrap();
    }
    let ran = Command::new(interpreter())
        .args(["-m", "tests.benchmark", "--times", "1"])
        .arg(package.path())
        .current_dir(repository(""))
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}
