"""A real etcd, API server and controller manager on loopback, which take IAM tokens as EKS does."""

import base64
import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

Json = dict[str, Any]
OPERATOR, OUTSIDER, SECRET = "AKIAOPERATOR", "AKIAOUTSIDER", "test"
OWN_TOKEN = "the-checks-own"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def signer_of(token: str, cluster: str) -> str | None:
    """The access key, if this is a presigned GetCallerIdentity for that cluster. The URL is checked, never called."""
    encoded = token.removeprefix("k8s-aws-v1.")
    if encoded == token or "=" in encoded:
        return None
    url = base64.urlsafe_b64decode(encoded + "==").decode()
    query = dict(parse_qsl(urlsplit(url).query))
    if query.get("Action") != "GetCallerIdentity" or query.get("X-Amz-SignedHeaders") != "host;x-k8s-aws-id":
        return None
    key, _, region, *_ = query["X-Amz-Credential"].split("/")
    signature = query.pop("X-Amz-Signature")
    request = AWSRequest("GET", url.partition("?")[0], {"x-k8s-aws-id": cluster}, params=query)
    request.context["timestamp"] = query["X-Amz-Date"]
    auth = SigV4QueryAuth(Credentials(key, SECRET), "sts", region)
    return (
        key
        if auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request) == signature
        else None
    )


class Authenticator(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        known = signer_of(review["spec"]["token"], self.server.cluster) == OPERATOR
        user = {"user": {"username": "operator", "groups": ["operators"]}} if known else {}
        body = json.dumps(review | {"status": {"authenticated": known, **user}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def kubeconfig(server: str, token: str | None = None, authority: Path | None = None) -> str:
    cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token} if token else {}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
    )


class ControlPlane:
    def __init__(self, programs: Path, folder: Path, cluster: str) -> None:
        self.programs, self.folder, self.children = programs, folder, []
        self.authenticator = ThreadingHTTPServer(("127.0.0.1", 0), Authenticator)
        self.authenticator.cluster = cluster
        threading.Thread(target=self.authenticator.serve_forever, daemon=True).start()
        self.port = free_port()
        self.endpoint, self.authority = f"https://127.0.0.1:{self.port}", folder / "certs/apiserver.crt"
        self.kubeconfig = folder / "own.kubeconfig"

    def start(self) -> None:
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        audited = {"level": "Metadata", "users": ["operator"], "omitStages": ["RequestReceived"]}
        files = {
            "sa.key": key.decode(),
            "tokens.csv": f"{OWN_TOKEN},check,1,system:masters\n",
            "webhook.kubeconfig": kubeconfig(f"http://127.0.0.1:{self.authenticator.server_port}"),
            "own.kubeconfig": kubeconfig(self.endpoint, OWN_TOKEN, self.authority),
            "audit.json": json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [audited]}),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.spawn(
            f"etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} "
            f"--listen-peer-urls={peer} "
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        )
        self.spawn(
            f"kube-apiserver --etcd-servers={store} --secure-port={self.port} --bind-address=127.0.0.1 "
            "--cert-dir=certs "
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=127.1.0.0/24 "
            # A webhook is then called at its Service's endpoints. There are none, so nothing is dialled.
            "--enable-aggregator-routing --authorization-mode=RBAC --token-auth-file=tokens.csv "
            "--authentication-token-webhook-config-file=webhook.kubeconfig --authentication-token-webhook-version=v1 "
            "--service-account-key-file=sa.key --service-account-signing-key-file=sa.key "
            "--service-account-issuer=check "
            "--audit-policy-file=audit.json --audit-log-path=audit.log --disable-admission-plugins=ServiceAccount"
        )
        deadline = time.monotonic() + 120
        while not self.is_ready():
            if time.monotonic() > deadline:
                raise TimeoutError((self.folder / "kube-apiserver.log").read_text()[-2000:])
            time.sleep(0.5)

    def start_controllers(self) -> None:
        """Call this once the custom kinds exist: the garbage collector is slow to notice new ones."""
        self.spawn(
            "kube-controller-manager --kubeconfig=own.kubeconfig --secure-port=0 --leader-elect=false "
            "--controllers=namespace,garbagecollector"
        )

    def spawn(self, line: str) -> None:
        name, *arguments = line.split()
        with (self.folder / f"{name}.log").open("w") as log:
            self.children.append(
                subprocess.Popen([self.programs / name, *arguments], cwd=self.folder, stdout=log, stderr=log)
            )

    def is_ready(self) -> bool:
        try:
            return self.call("GET", "/readyz").ok
        except OSError:
            return False

    def call(self, method: str, path: str, body: Json | None = None) -> requests.Response:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {OWN_TOKEN}", "Content-Type": kind}
        return requests.request(
            method, self.endpoint + path, json=body, headers=headers, verify=self.authority, timeout=30
        )

    def get(self, path: str) -> Json | None:
        answer = self.call("GET", path)
        if answer.status_code == 404:
            return None
        answer.raise_for_status()
        return answer.json()

    def operators_calls(self) -> list[tuple[str, str]]:
        """Verb and kind of each call that came with an IAM token, but for dry runs."""
        events = map(json.loads, (self.folder / "audit.log").read_text().splitlines())
        return [
            (it["verb"], it.get("objectRef", {}).get("resource", ""))
            for it in events
            if "dryRun" not in it["requestURI"]
        ]

    def stop(self) -> None:
        for child in reversed(self.children):
            child.kill()
            child.wait()
        self.authenticator.shutdown()
