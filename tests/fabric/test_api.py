"""Access to the HTTP routes, by walking the daemon's own table of them."""

import json
import os
import urllib.error
import urllib.request

from rig import FabricTest

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def status_of(member, route, token=None, body=b"{}"):
    path = route["path"] + ("1" if route["path"].endswith("/") else "")
    headers = {"Authorization": f"Bearer {token}"} if token is not None else {}
    request = urllib.request.Request(member.url + path, body, headers, method=route["method"])
    try:
        with DIRECT.open(request, timeout=30) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


class Access(FabricTest):
    def start_with_tokens(self):
        fabric = self.build()
        for name in ("admin", "jobs"):
            (fabric.path / name).write_text(f"{name}-secret\r\n")
            os.chmod(fabric.path / name, 0o600)
        fabric.reconfigure({"api": {"token_file": str(fabric.path / "admin"),
                                    "job_token_file": str(fabric.path / "jobs")}})
        return fabric.start()

    def test_every_write_refuses_a_missing_wrong_or_wrong_scope_credential(self):
        sm1, _ = self.start_with_tokens()
        routes = json.loads(sm1.get("/v1/routes"))["routes"]
        # These only compute an answer, unless their body asks for a file.
        open_posts = {r["path"] for r in routes if r["access"] == "open" and r["method"] != "GET"}
        self.assertLessEqual(open_posts, {"/v1/generate", "/v1/lookup"})
        guarded = [route for route in routes if route["access"] != "open"]
        self.assertIn("/v1/stop", [route["path"] for route in guarded])
        with self.undisturbed(sm1, seconds=0.5):
            for route in guarded:
                if route["access"] == "peer":  # only a seal or signature counts here
                    self.assertIn(status_of(sm1, route, "admin-secret"), (401, 409), route)
                    continue
                for token in (None, "wrong", "admin-secre", "admin-secret2"):
                    self.assertEqual(status_of(sm1, route, token), 401, (route, token))
                if route["access"] == "admin":
                    self.assertEqual(status_of(sm1, route, "jobs-secret"), 403, route)

    def test_the_full_token_gives_orders_until_it_is_replaced(self):
        sm1, sm2 = self.start_with_tokens()
        pause = {"method": "POST", "path": "/v1/pause"}
        self.assertEqual(status_of(sm1, pause, "admin-secret", b"[1"), 400)
        self.assertEqual(status_of(sm1, pause, "admin-secret", b'{"on": true}'), 202)
        self.await_text(lambda: sm2.status()["paused"], "True")
        (self.fabric.path / "admin").write_text("another\n")
        self.assertEqual(status_of(sm1, pause, "admin-secret", b'{"on": false}'), 401)
