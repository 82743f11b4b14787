"""What the tests of hosts share: agents, signed documents, and a leader that only serves them."""

import contextlib
import ctypes
import http.server
import json
import ssl
import subprocess
import threading
import unittest
from pathlib import Path
from typing import Any, Iterator, Mapping, Optional, Union

from rig import BUILD, Scratch, free_port, request, wait_until

AGENT = BUILD / "bin/smwarden-agent"
LIBRARY = BUILD / "lib/libsmwarden-sl.so"
ROCE_CLASSES = [{"name": "priority", "sl": 1, "share": 80, "dscp": 34},
                {"name": "default", "sl": 0, "share": 20, "dscp": 26}]

Word = Union[str, Path]


def document(scratch: Scratch, key: str = "key", **fields: Any) -> str:
    """Signed by the key of that name, which is made if need be. Job "big" has the first class."""
    body = {"cluster": "rail0", "epoch": 1, "generation": 1, "recolor": True, "sl_mask": 15,
            "classes": [{"name": "priority", "sl": 1, "share": 80},
                        {"name": "default", "sl": 0, "share": 20}], "jobs": {"big": 0}, **fields}
    return scratch.run([BUILD / "rig/qos-sign", key], stdin=json.dumps(body)).stdout


@contextlib.contextmanager
def private_network() -> Iterator[None]:
    """Moves this thread, and what it starts, to a new network namespace with only a loopback."""
    libc, new_network = ctypes.CDLL(None, use_errno=True), 0x40000000
    with open("/proc/thread-self/ns/net") as home:
        if libc.unshare(new_network) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace; this needs root")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            libc.setns(home.fileno(), new_network)


def make_certificate(scratch: Scratch) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1, and its key."""
    scratch.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=sm "
                "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt".split())
    return scratch.path / "tls.crt", scratch.path / "tls.key"


def serve(test: unittest.TestCase, server: http.server.ThreadingHTTPServer) -> None:
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    test.addCleanup(server.server_close)
    test.addCleanup(server.shutdown)


def serve_https(test: unittest.TestCase, handler: type[http.server.BaseHTTPRequestHandler],
                certificate: Path, key: Path) -> str:
    """Returns its URL."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    serve(test, server)
    return f"https://127.0.0.1:{server.server_port}"


class Agent:
    def __init__(self, scratch: Scratch, address: str = "", program: Path = AGENT) -> None:
        self.scratch, self.program = scratch, program
        self.address = address or f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.state = scratch.path / f"agent-{self.address.replace(':', '-')}"
        self.process: subprocess.Popen[str]

    def start(self, *options: Word, env: Optional[Mapping[str, str]] = None) -> "Agent":
        self.process = self.scratch.spawn(
            [self.program, "serve", "--listen", self.address, "--state-dir", self.state, *options],
            Path(f"{self.state}.log"), env)
        wait_until(lambda: request("GET", f"{self.url}/healthz")[0] == 200, "the agent listens")
        return self

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def push(self, text: str) -> tuple[int, str]:
        return request("PUT", f"{self.url}/v1/qos/document", text)

    def hold(self, text: str) -> "Agent":
        """Leaves a document as an agent would have."""
        self.state.mkdir(exist_ok=True)
        (self.state / "rail0.qos").write_text(text)
        return self

    def versions(self) -> dict[str, tuple[int, int]]:
        rails = json.loads(request("GET", f"{self.url}/v1/status")[1])["rails"]
        return {rail["cluster"]: (rail["epoch"], rail["generation"]) for rail in rails}

    def environment(self, job: str, **before: str) -> dict[str, str]:
        """The variables of a shell that has evaluated `env`."""
        script = 'eval "$("$0" env "$1" --state-dir "$2")" && exec env -0'
        output = self.scratch.run(["sh", "-c", script, self.program, job, self.state],
                                  before).stdout
        return dict(entry.split("=", 1) for entry in output.split("\0") if entry)

    def sl(self, job: str) -> Optional[str]:
        return self.environment(job).get("NCCL_IB_SL")


class MockLeader(http.server.ThreadingHTTPServer):
    """Serves `text`, or 503 without one, and keeps what is sent back."""

    class Handler(http.server.BaseHTTPRequestHandler):
        server: "MockLeader"

        def do_GET(self) -> None:
            text = self.server.text
            self.send_response(200 if text else 503)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def do_PUT(self) -> None:
            self.server.returned = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.do_GET()

        def log_message(self, *arguments: Any) -> None:
            pass

    def __init__(self, test: unittest.TestCase, text: str = "",
                 tls: Optional[ssl.SSLContext] = None) -> None:
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.text, self.returned = text, ""
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        serve(test, self)


class HostTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Scratch()
        self.addCleanup(self.scratch.close)
        self.agent = Agent(self.scratch)
        self.first = self.document()

    def document(self, key: str = "key", **fields: Any) -> str:
        return document(self.scratch, key, **fields)

    def failure_logs(self) -> str:
        return self.scratch.logs()
