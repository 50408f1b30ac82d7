use std::process::Command;

#[test]
fn a_missing_variable_stops_it_and_is_named() {
    let output = Command::new(env!("CARGO_BIN_EXE_intake")).env_clear().output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("table"), "{output:?}");
}
