"""One Lambda execution environment: the product's binary, talking to the Lambda Runtime API on loopback."""

import json
import queue
import subprocess
import threading
import time
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any

from .clock import Clock
from .wire import Value


@dataclass
class Result:
    ok: bool
    payload: Any


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def reply(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler: type[Handler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_: object) -> None:
        pass  # A killed function drops its connections.

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Sandbox:
    def __init__(self, binary: Path, env: dict[str, str], log: IO[bytes], clock: Clock) -> None:
        self.clock, self.hops, self.peak_mb = clock, 0, 0.0
        self._requests: queue.Queue[tuple[dict[str, str], bytes] | None] = queue.Queue()
        self._results: queue.Queue[Result] = queue.Queue()
        sandbox = self

        class Api(Handler):
            def do_GET(self) -> None:
                if request := sandbox._requests.get():
                    self.reply(200, *request)

            def do_POST(self) -> None:
                sandbox._results.put(Result(self.path.endswith("/response"), json.loads(self.body() or b"null")))
                self.reply(202, {}, b"")

        self._server = Server(Api)
        env = env | {"AWS_LAMBDA_RUNTIME_API": self._server.address}
        self.process = subprocess.Popen([binary], env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def invoke(self, arn: str, event: Value, timeout: int) -> Result:
        headers = {
            "Content-Type": "application/json",
            "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
            "Lambda-Runtime-Deadline-Ms": str(int((self.clock.now() + timeout) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": arn,
        }
        self._requests.put((headers, json.dumps(event).encode()))
        deadline = time.monotonic() + timeout
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                result = self._results.get(timeout=0.05)
            except queue.Empty:
                continue
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            if "VmHWM:" in status:
                self.peak_mb = int(status.split("VmHWM:")[1].split()[0]) / 1024
            return result
        ended = self.process.poll()
        self.process.kill()
        self.process.wait()
        return Result(False, {"errorType": "Sandbox.Timedout" if ended is None else f"Runtime.ExitError {ended}"})

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._requests.put(None)
        self._server.close()
