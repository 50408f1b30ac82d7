//! A loopback server that gives canned replies in order, for what no emulator does.

use std::sync::{Arc, Mutex};

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use percent_encoding::percent_decode_str;

pub struct Replay {
    pub config: SdkConfig,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Replay {
    pub fn of(replies: &[(u16, &str)]) -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("eu-west-1"))
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test")))
            .retry_config(RetryConfig::disabled())
            .endpoint_url(format!("http://{}", server.server_addr()))
            .build();
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (seen, replies) = (requests.clone(), replies.iter().map(|it| (it.0, it.1.to_owned())).collect::<Vec<_>>());
        std::thread::spawn(move || {
            for ((status, body), mut request) in replies.into_iter().zip(server.incoming_requests()) {
                let sent = std::io::read_to_string(request.as_reader()).unwrap();
                let sent = percent_decode_str(&sent).decode_utf8_lossy();
                seen.lock().unwrap().push(format!("{} {} {sent}", request.method(), request.url()));
                request.respond(tiny_http::Response::from_string(body).with_status_code(status)).unwrap();
            }
        });
        Self { config, requests }
    }

    /// Each as `METHOD path body`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
