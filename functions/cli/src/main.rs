use std::process::ExitCode;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    eks_janitor::run(eks_janitor::args::Cli::parse()).await
}
