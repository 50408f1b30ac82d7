//! `drain` against a real API server, with no more rights than the manual's ClusterRole gives.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use janitor_tests::{ApiServer, Moto, binary, repository};
use serde_json::{Value, json};

use super::{Ran, janitor, run};

const DRAIN: &[&str] = &["drain", "--cluster", "shop", "--yes", "--timeout", "2m"];

fn shop() -> (Moto, ApiServer) {
    let moto = Moto::start();
    let server = ApiServer::start(&moto);
    moto.python(
        r#"
subnet = boto3.resource("ec2").create_vpc(CidrBlock="10.0.0.0/16").create_subnet(CidrBlock="10.0.1.0/24")
boto3.client("eks").create_cluster(name="shop", roleArn="arn:aws:iam::123456789012:role/eks", resourcesVpcConfig={"subnetIds": [subnet.id]})
"#,
    );
    let manual = std::fs::read_to_string(repository("docs/drain.md")).unwrap();
    server.create(manual.split("```yaml").nth(1).unwrap().split("```").next().unwrap()).unwrap();
    (moto, server)
}

fn ingress(namespace: &str, name: &str, finalizers: &[&str]) -> String {
    let metadata = json!({"namespace": namespace, "name": name, "finalizers": finalizers});
    let spec = json!({"defaultBackend": {"service": {"name": "app", "port": {"number": 80}}}});
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec}).to_string()
}

fn service(name: &str, kind: &str) -> String {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"type": kind, "ports": [{"port": 80}]}}).to_string()
}

fn soon(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(200));
    }
}

#[test]
fn a_dead_controllers_objects_go_the_fence_holds_and_all_can_be_given_back() {
    let (moto, server) = shop();
    let objects = [
        ingress("default", "front", &["ingress.k8s.aws/resources"]),
        service("tcp", "LoadBalancer"),
        service("inner", "ClusterIP"),
    ];
    server.create(&objects.concat()).unwrap();
    let hook = json!({
        "name": "vingress.elbv2.k8s.aws", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "inner"}},
        "rules": [{"apiGroups": ["networking.k8s.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["ingresses"]}],
    });
    let kind = "ValidatingWebhookConfiguration";
    server.create(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "controller"}, "webhooks": [hook]}).to_string()).unwrap();

    let hangs = run(&moto, &["preflight", "--cluster", "shop", "--json"]).json(1)["hangs"].take();
    assert_eq!([&hangs[0]["id"], &hangs[1]["id"]], ["default/front", "controller"]);
    assert_eq!(run(&moto, &[DRAIN, &["--json"]].concat()).json(0)["outcome"], "resolved");
    assert_eq!(
        server.kubectl(&format!(
            "get ingresses,services,{kind} --field-selector metadata.name!=kubernetes --output name"
        )),
        "service/inner\n"
    );
    for change in server
        .calls()
        .iter()
        .filter(|it| it["stage"] == "ResponseComplete" && (it["verb"] == "delete" || it["verb"] == "patch"))
    {
        let condition = &change["requestObject"][if change["verb"] == "delete" { "preconditions" } else { "metadata" }];
        assert!(condition["uid"].is_string() && condition["resourceVersion"].is_string(), "{change}");
    }

    for refused in &objects[..2] {
        assert!(server.create(refused).unwrap_err().contains("drain --cluster shop --region eu-west-1 --lift"));
    }
    assert!(server.try_kubectl(r#"patch service inner --patch {"spec":{"type":"LoadBalancer"}}"#, "").is_err());
    server.create(&service("another", "ClusterIP")).unwrap();

    let lifted = run(&moto, &["drain", "--cluster", "shop", "--lift"]).words(0);
    let manifests = std::fs::read_to_string(lifted.rsplit(' ').next().unwrap()).unwrap();
    soon(|| server.try_kubectl("apply --filename -", &manifests).is_ok());
    assert_eq!(server.kubectl("get ingresses --output name"), "ingress.networking.k8s.io/front\n");
    assert!(server.calls().iter().all(|it| it["objectRef"]["resource"] != "secrets") && moto.deletions().is_empty());

    server.kubectl(r#"patch clusterrole eks-janitor-drain --type json --patch [{"op":"remove","path":"/rules/0"}]"#);
    soon(|| run(&moto, &["drain", "--cluster", "shop", "--dry-run"]).status == 2);
    run(&moto, DRAIN).assert_fails("does not allow these credentials to list", "ClusterRole");
}

#[test]
fn it_pages_through_a_long_list_and_watches_a_finalizer_that_it_never_takes_off() {
    let (moto, server) = shop();
    let mut objects: Vec<_> = (0..300).map(|n| ingress("default", &format!("a-{n}"), &[])).collect();
    objects.push(ingress("default", "last", &["example.com/data"]));
    server.create(&objects.concat()).unwrap();
    let stuck = run(&moto, &["drain", "--cluster", "shop", "--yes", "--timeout", "25s"]).words(1);
    assert!(stuck.contains("301 objects deleted") && stuck.contains("example.com/data"), "{stuck}");

    let watches =
        || server.calls().iter().filter(|it| it["verb"] == "watch" && it["stage"] == "ResponseStarted").count();
    let before = watches();
    thread::scope(|scope| {
        scope.spawn(|| {
            soon(|| watches() > before);
            server.kubectl(r#"patch ingress last --type merge --patch {"metadata":{"finalizers":null}}"#);
        });
        let ran = run(&moto, DRAIN);
        assert!(
            ran.words(0).contains("drained") && ran.stderr.contains("Ingress default/last is gone"),
            "{}",
            ran.stderr
        );
    });
}

/// Starts a proxy that tunnels to loopback only. Returns its address, and the number of tunnels so far.
fn start_proxy() -> (String, Arc<AtomicUsize>) {
    let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let (address, counted) = (format!("http://{}", listener.local_addr().unwrap()), tunnels.clone());
    thread::spawn(move || {
        for mut near in listener.incoming().map(Result::unwrap) {
            let request: Vec<_> =
                BufReader::new(&near).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            let port: u16 = request[0].split([' ', ':']).nth(2).unwrap().parse().unwrap();
            let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            counted.fetch_add(1, Ordering::Relaxed);
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (address, tunnels)
}

#[test]
fn it_goes_through_the_proxy_unless_no_proxy_names_the_cluster() {
    let (moto, _server) = shop();
    for (exempt, is_proxied) in [("example.com", true), ("example.com, 127.0.0.0/8", false)] {
        let (proxy, tunnels) = start_proxy();
        let mut drain = janitor(&moto, &["drain", "--cluster", "shop", "--dry-run"]);
        Ran::of(drain.env("HTTPS_PROXY", proxy).env("NO_PROXY", exempt)).words(0);
        assert_eq!(tunnels.load(Ordering::Relaxed) > 0, is_proxied, "{exempt}");
    }
}

/// `make benchmark` runs this.
#[test]
#[ignore = "it times the command, which needs a quiet machine"]
fn five_hundred_ingresses_take_under_twice_as_long_as_with_kubectl() {
    let (moto, server) = shop();
    let namespace =
        |n| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team-{n}")}}).to_string();
    server.create(&(0..200).map(namespace).collect::<String>()).unwrap();
    let ingresses: String = (0..500).map(|n| ingress(&format!("team-{}", n % 200), &format!("web-{n}"), &[])).collect();

    server.create(&ingresses).unwrap();
    let began = Instant::now();
    server.kubectl("delete ingresses --all --all-namespaces");
    let kubectl = began.elapsed().as_secs_f64();

    server.create(&ingresses).unwrap();
    let measured: Value = serde_json::from_str(&moto.python(&format!(
        "import resource, subprocess, time\nbegan = time.monotonic()\n\
         subprocess.run([{:?}, *{DRAIN:?}], check=True, capture_output=True)\n\
         print([time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000])",
        binary("eks-janitor")
    )))
    .unwrap();
    let [drain, megabytes] = [0, 1].map(|n| measured[n].as_f64().unwrap());
    println!("kubectl {kubectl:.1} s, drain {drain:.1} s and at most {megabytes:.0} MB");
    assert!(drain < 2.0 * kubectl && megabytes < 100.0 && server.kubectl("get ingresses --all-namespaces").is_empty());
}
