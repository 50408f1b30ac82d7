"""Lambda's Runtime API and just enough of AWS, answered at once, so that a run measures the function alone.

As on Lambda, the Runtime API speaks plain HTTP, and AWS speaks TLS.
"""

import json
import queue
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs

Call = tuple[str, str]

VPC = "<vpcId>vpc-0123456789abcdef0</vpcId>"
SUBNET = f"<subnetId>subnet-0123456789abcdef0</subnetId>{VPC}"
LEAK = f"""<networkInterfaceId>eni-0123456789abcdef0</networkInterfaceId>{SUBNET}
<status>available</status><description>aws-K8S-i-0123456789abcdef0</description>"""
# The gate keeps a leak whose subnet or VPC is not listed.
LISTINGS = {
    "DescribeNetworkInterfaces": f"<networkInterfaceSet><item>{LEAK}</item></networkInterfaceSet>",
    "DescribeSubnets": f"<subnetSet><item>{SUBNET}</item></subnetSet>",
    "DescribeVpcs": f"<vpcSet><item>{VPC}</item></vpcSet>",
}


# At AWS each of these has a host of its own, so a function must make a connection to each. The two kinds of load
# balancer share one, and here they share the default endpoint.
SERVICES = ("AUTO_SCALING", "CLOUDFORMATION", "DYNAMODB", "EC2", "EKS", "SQS")


class StandIn:
    def __init__(self, tls: ssl.SSLContext) -> None:
        self.events: queue.Queue[Any] = queue.Queue()
        self.replies: queue.Queue[tuple[str, bytes]] = queue.Queue()
        self.calls: list[Call] = []
        self.items: dict[str, Any] = {}
        self.ticket = ""
        self.runtime_api = Server(self, tls=None)
        names = ["AWS_ENDPOINT_URL", *(f"AWS_ENDPOINT_URL_{service}" for service in SERVICES)]
        self.endpoints = {name: Server(self, tls) for name in names}

    def variables(self) -> dict[str, str]:
        endpoints = {name: f"https://{server.address}" for name, server in self.endpoints.items()}
        return endpoints | {"AWS_LAMBDA_RUNTIME_API": self.runtime_api.address}

    def close(self) -> None:
        for server in [self.runtime_api, *self.endpoints.values()]:
            server.shutdown()
            server.server_close()

    def answer_json(self, operation: str, request: dict[str, Any]) -> dict[str, Any]:
        if operation == "PutItem":
            self.items[request["Item"]["pk"]["S"]] = request["Item"]
        if operation == "GetItem" and (item := self.items.get(request["Key"]["pk"]["S"])):
            return {"Item": item}
        if operation == "SendMessage":
            self.ticket = request["MessageBody"]
        return {}


class Server(ThreadingHTTPServer):
    def __init__(self, aws: StandIn, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.aws, self.address = aws, f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """A function that is ended drops its connections."""


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        if self.path.startswith("/clusters/"):
            self.server.aws.calls.append(("eks", "DescribeCluster"))
            self.reply(404, "{}", {"x-amzn-ErrorType": "ResourceNotFoundException"})
            return
        deadline = str(int((time.time() + 90) * 1000))
        headers = {"Lambda-Runtime-Aws-Request-Id": "1", "Lambda-Runtime-Deadline-Ms": deadline}
        self.reply(200, json.dumps(self.server.aws.events.get()), headers)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "/runtime/" in self.path:
            self.server.aws.replies.put((self.path.rsplit("/", 1)[1], body))
            self.reply(202, "", {})
            return
        service = self.headers["Authorization"].split("/")[3]
        if target := self.headers["X-Amz-Target"]:
            operation = target.split(".")[1]
            reply = json.dumps(self.server.aws.answer_json(operation, json.loads(body)))
        else:
            form = parse_qs(body.decode())
            operation = form["Action"][0]
            if service == "elasticloadbalancing":
                service = "elb" if form["Version"] == ["2012-06-01"] else "elbv2"
            content = LISTINGS.get(operation, f"<{operation}Result/>")
            reply = f"<{operation}Response>{content}</{operation}Response>"
        self.server.aws.calls.append((service, operation))
        self.reply(200, reply, {})

    def reply(self, status: int, body: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())
