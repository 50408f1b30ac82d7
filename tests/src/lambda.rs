//! Lambda's side of the Runtime API.

use std::process::{Child, Command};
use std::time::Duration;

use chrono::Utc;
use serde_json::Value;
use tempfile::NamedTempFile;
use tiny_http::{Header, Request, Response, Server};

const TIMEOUT: Duration = Duration::from_secs(90);

/// One running function.
pub struct Lambda {
    api: Server,
    process: Child,
    log: NamedTempFile,
}

impl Lambda {
    pub fn start(name: &str, environment: &[(&str, String)]) -> Self {
        let (api, log) = (Server::http("127.0.0.1:0").unwrap(), NamedTempFile::new().unwrap());
        let process = Command::new(crate::binary(name))
            .env_clear()
            .envs(environment.iter().cloned())
            .env("AWS_LAMBDA_RUNTIME_API", api.server_addr().to_string())
            .envs([("AWS_LAMBDA_FUNCTION_NAME", name), ("AWS_LAMBDA_FUNCTION_VERSION", "1")])
            .env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128")
            .stdout(log.reopen().unwrap())
            .spawn()
            .expect("the function is not built: run `cargo test` for the whole workspace");
        Self { api, process, log }
    }

    /// The function's reply, or the error for which Lambda would deliver the event again.
    pub fn invoke(&self, event: &Value) -> Result<Value, Value> {
        let deadline = (Utc::now() + TIMEOUT).timestamp_millis().to_string();
        let next = Response::from_string(event.to_string())
            .with_header(Header::from_bytes("Lambda-Runtime-Aws-Request-Id", "request").unwrap())
            .with_header(Header::from_bytes("Lambda-Runtime-Deadline-Ms", deadline).unwrap());
        self.next_request().respond(next).unwrap();

        let mut request = self.next_request();
        let reply = serde_json::from_reader(request.as_reader()).unwrap();
        let succeeded = request.url().ends_with("/response");
        request.respond(Response::empty(202)).unwrap();
        if succeeded { Ok(reply) } else { Err(reply) }
    }

    /// Panics on a line that is not JSON.
    pub fn log(&self) -> Vec<Value> {
        std::fs::read_to_string(&self.log)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    }

    fn next_request(&self) -> Request {
        self.api.recv_timeout(TIMEOUT).unwrap().expect("the function timed out")
    }
}

impl Drop for Lambda {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
