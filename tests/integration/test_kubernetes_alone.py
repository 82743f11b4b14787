"""smwarden-kube by itself, with no control plane."""

import http.server
import time
import unittest

from qos import make_certificate, serve_https
from rig import BUILD, Scratch, free_port, wait_until


class CommandLine(unittest.TestCase):
    def test_mistakes_are_named(self):
        given = "--member http://127.0.0.1:1 --api-server https://127.0.0.1:1 "
        with Scratch() as scratch:
            for words, cause in [
                    ("--labels", "--member"), ("--member sm1:9470", "takes one URL"),
                    (given, "at least one of"), (given + "--jobs", "need --token-file"),
                    (given + "--labels --interval 5", "--interval: expected a time"),
                    (given + "--labels --fabric-label a/b/c", "not the key of a label"),
                    (given + "--labels --fabric-label a --fabric-label a", "given twice"),
                    (given + '--jobs --kinds [{"group":"a/v1","kind":"B"}]', "without a version"),
                    (given + '--jobs --kinds [{"kind":"B","pod":[]}]', 'there is no key "pod"'),
                    (given + "--taint NoExecute", "NoSchedule"),
                    (given + '--slinky {"namespace":"a"}', "topologyConfigmapName"),
                    (given + "--labels --account-dir nowhere", "nowhere/token: No such file")]:
                result = scratch.run([BUILD / "bin/smwarden-kube", *words.split()], check=False)
                self.assertNotEqual(result.returncode, 0)
                self.assertIn(cause, result.stderr)

    def test_an_api_server_that_asks_for_a_pause_gets_it(self):
        asked = []

        class Busy(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                asked.append(time.monotonic())
                self.send_response(429)
                self.send_header("Retry-After", "2")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        with Scratch() as scratch:
            certificate, key = make_certificate(scratch)
            (scratch.path / "ca.crt").write_text(certificate.read_text())
            (scratch.path / "token").write_text("token")
            server = serve_https(self, Busy, certificate, key)
            scratch.spawn([BUILD / "bin/smwarden-kube", "--labels", "--account-dir", scratch.path,
                           "--member", f"http://127.0.0.1:{free_port()}", "--api-server", server,
                           "--listen", f"127.0.0.1:{free_port()}"], scratch.path / "kube.log")
            wait_until(lambda: len(asked) > 1, "it asks again")
        self.assertGreater(asked[1] - asked[0], 1.9)
