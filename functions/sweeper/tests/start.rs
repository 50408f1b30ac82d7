use std::process::Command;

#[test]
fn a_misspelt_mode_stops_it_rather_than_means_fix() {
    let output = Command::new(env!("CARGO_BIN_EXE_sweeper"))
        .env_clear()
        .envs([("AWS_REGION", "eu-west-1"), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs([("AWS_ENDPOINT_URL", "http://127.0.0.1:9"), ("AWS_ACCESS_KEY_ID", "x"), ("AWS_SECRET_ACCESS_KEY", "x")])
        .envs(["TABLE", "QUEUE_URL", "ACCOUNT"].map(|name| (format!("JANITOR_{name}"), "x")))
        .env("JANITOR_MODE", "reprot")
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("reprot"), "{output:?}");
}
