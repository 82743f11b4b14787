"""smwarden-agent: what it accepts, how it finds its leader, and what it gives a job."""

import http.client
import re
import shutil
import signal
import socket
import ssl
from pathlib import Path

from qos import AGENT, LIBRARY, ROCE_CLASSES, HostTest, MockLeader, make_certificate
from rig import BUILD, ROOT, request, wait_until


class Serving(HostTest):
    def serve(self, *options, env=None):
        return self.agent.start("--public-key", "key.pub", *options, env=env)

    def test_refuses_forged_older_and_oversized_documents(self):
        agent = self.serve()
        current = self.document(epoch=2, generation=5)
        self.assertEqual([agent.push(current)[0], agent.push(current)[0]], [200, 200])
        for status, text in [(403, self.document("other", epoch=9)),
                             (403, current.replace('"generation": 5', '"generation": 6')),
                             (400, "{}"), (400, ""),
                             (400, self.document(epoch=9, cluster="../up")),
                             (400, self.document(epoch=9, classes=[]))]:
            self.assertEqual(agent.push(text)[0], status, text)
        for older in self.document(generation=9), self.document(epoch=2, generation=5, jobs={}):
            self.assertEqual(agent.push(older), (409, current))
        connection = http.client.HTTPConnection(agent.address)
        self.addCleanup(connection.close)
        connection.request("PUT", "/v1/qos/document", headers={"Content-Length": 2 ** 20 + 1})
        self.assertEqual(connection.getresponse().status, 413)
        self.assertEqual((agent.versions(), agent.sl("big")), ({"rail0": (2, 5)}, "1"))

    def test_takes_a_document_of_the_full_size_through_a_crowd(self):
        agent = self.serve()
        host, port = agent.address.split(":")
        unfinished = b"PUT / HTTP/1.0\r\nContent-Length: 1000000\r\n\r\n" + bytes(999999)
        for text in [b""] * 100 + [unfinished] * 60:
            self.enterContext(socket.create_connection((host, port), 30)).sendall(text)
        spare = 2 ** 20 - len(self.document(padding=""))
        self.assertEqual(agent.push(self.document(padding="x" * spare))[0], 200)
        status = Path(f"/proc/{agent.process.pid}/status").read_text()
        self.assertLess(int(re.search(r"VmHWM:\s*(\d+)", status)[1]), 48 * 1024)

    def test_a_document_is_the_only_write(self):
        agent = self.serve()
        for method in "POST", "PUT", "DELETE", "PATCH":
            for path in "/", "/v1/status", "/healthz", "/v1/qos/document":
                if (method, path) != ("PUT", "/v1/qos/document"):
                    self.assertEqual(request(method, agent.url + path, self.first)[0], 404)
        self.assertEqual(agent.versions(), {})

    def test_survives_a_restart_and_a_damaged_file(self):
        self.serve().push(self.document(generation=2))
        self.agent.kill()
        self.assertEqual(self.agent.sl("big"), "1")
        self.assertEqual(self.serve().push(self.first)[0], 409)
        self.agent.kill()
        self.agent.hold(self.first[:150])
        self.assertIsNone(self.agent.sl("big"))
        self.assertEqual(self.serve().push(self.first)[0], 200)

    def test_a_key_can_be_bound_to_a_rail_and_replaced(self):
        second = self.document("other", cluster="rail1", jobs={"wide": 0})
        agent = self.agent.start("--public-key", "rail0=key.pub", "--public-key", "rail1=other.pub")
        self.assertEqual(agent.push(self.document("other"))[0], 403)
        self.assertEqual([agent.push(self.first)[0], agent.push(second)[0]], [200, 200])
        self.assertEqual([agent.sl(job) for job in ("big", "wide", "small")], ["1", "1", "0"])
        rotated = self.document("new", cluster="rail1", recolor=False, reason="lash routes")
        (self.scratch.path / "new.pub").rename(self.scratch.path / "other.pub")
        agent.process.send_signal(signal.SIGHUP)
        wait_until(lambda: agent.push(rotated)[0] == 200, "the new key counts")
        self.assertIsNone(agent.sl("big"), "one rail's refusal holds for the whole host")
        status = self.scratch.run([AGENT, "status", "--state-dir", agent.state], check=False)
        self.assertIn("NOT recolored: lash routes", status.stdout)
        self.assertEqual(status.returncode, 1)

    def test_finds_a_leader_it_was_never_told_of(self):
        old, new = MockLeader(self), MockLeader(self)
        old.text = self.document(members=[old.url, new.url])
        agent = self.serve("--leader", old.url, "--pull-interval", "1h")
        wait_until(agent.versions, "the first pull")
        old.text, new.text = "", self.document(epoch=2, jobs={"late": 0}, members=[new.url])
        wait_until(lambda: agent.sl("late") == "1", "a hook's question reaches the new leader")

    def test_pulls_over_tls_only_from_a_trusted_certificate(self):
        certificate, key = make_certificate(self.scratch)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        leader = MockLeader(self, self.first, context)
        self.assertIsNone(self.serve("--leader", leader.url).sl("big"))
        wait_until(lambda: re.search(f"{leader.url}: .*certificate", self.scratch.logs()),
                   "the certificate is refused")
        self.agent.kill()
        wait_until(self.serve("--leader", leader.url, "--ca-file", certificate).versions, "a pull")

    def test_refuses_an_oversized_reply_and_asks_the_next_member(self):
        large, good = MockLeader(self, "x" * (2 ** 20 + 1)), MockLeader(self, self.first)
        wait_until(self.serve("--leader", large.url, "--leader", good.url).versions, "a pull")
        wait_until(lambda: f"{large.url}: the reply is larger than 1048576" in self.scratch.logs(),
                   "the reply is refused")

    def test_shows_a_leader_that_lost_its_state_what_it_holds(self):
        newer, leader = self.document(epoch=7), MockLeader(self, self.first)
        self.agent.hold(newer)
        agent = self.serve("--leader", leader.url)
        wait_until(lambda: leader.returned == newer, "the document is sent back")
        self.assertEqual(agent.versions(), {"rail0": (7, 1)})

    def test_a_job_starts_with_the_leader_hung_or_the_agent_frozen(self):
        with socket.create_server(("127.0.0.1", 0)) as hung:
            agent = self.serve("--leader", f"http://127.0.0.1:{hung.getsockname()[1]}")
            variables = agent.environment("big", NCCL_IB_SL="1")
            self.assertEqual(variables["NCCL_IB_SL"], "1")
            self.assertNotIn("LD_PRELOAD", variables)
            agent.process.send_signal(signal.SIGSTOP)
            self.assertIsNone(agent.sl("big"))

    def test_tells_systemd_and_keeps_its_directory_to_itself(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind(str(self.scratch.path / "notify"))
            systemd.settimeout(30)
            agent = self.serve(env={"NOTIFY_SOCKET": systemd.getsockname()})
            self.assertEqual(systemd.recv(100), b"READY=1")
        second = self.scratch.run([AGENT, "serve", "--public-key", "key.pub", "--listen",
                                   agent.address, "--state-dir", agent.state], check=False)
        self.assertIn("another agent is using", second.stderr)
        agent.process.terminate()
        self.assertEqual(agent.process.wait(30), 0)


class Launching(HostTest):
    def test_sets_every_stack_and_clears_overrides(self):
        self.agent.hold(self.document(classes=ROCE_CLASSES))
        overrides = {"UCX_RC_SL": "3", "UCX_FUTURE_SL": "3", "UCX_IB_AR_ENABLE": "yes",
                     "UCX_DC_TRAFFIC_CLASS": "8", "UCX_IB_REVERSE_SL": "3"}
        for job, sl, tos in ("big", "1", "138"), ("small", "0", "106"):
            found = self.agent.environment(job, NCCL_IB_SL="5", UCX_TLS="rc", **overrides,
                                           UCX_RC_MLX5_SL="3", NCCL_ENV_PLUGIN="mine")
            self.assertEqual(found["NCCL_ENV_PLUGIN"], "none")
            for name in ("NCCL_IB_SL", "UCX_IB_SL", "NVSHMEM_IB_SL", "UCX_RC_MLX5_SL",
                         "OMPI_MCA_btl_openib_ib_service_level", "MV2_DEFAULT_SERVICE_LEVEL"):
                self.assertEqual(found[name], sl, name)
            for name in "NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS", "NVSHMEM_IB_TRAFFIC_CLASS":
                self.assertEqual(found[name], tos, name)
            self.assertFalse(found.keys() & overrides.keys())
            self.assertEqual((found["UCX_TLS"], found["LD_PRELOAD"]), ("rc", str(LIBRARY)))

    def test_without_a_dscp_the_traffic_class_is_left_alone(self):
        found = self.agent.hold(self.first).environment("big", NCCL_IB_TC="41")
        self.assertEqual(found["NCCL_IB_TC"], "41")

    def test_on_a_torus_only_the_qos_bit_changes(self):
        classes = [{"name": "priority", "sl": 8, "share": 80}, {"name": "d", "sl": 0, "share": 20}]
        self.agent.hold(self.document(sl_mask=8, classes=classes))
        found = self.agent.environment("big", NCCL_IB_SL="3")
        self.assertEqual((found["NCCL_IB_SL"], found["UCX_IB_SL"]), ("11", "8"))
        found = self.agent.environment("small", UCX_RC_MLX5_SL="13")
        self.assertEqual(found["UCX_RC_MLX5_SL"], "5")
        self.assertNotIn("UCX_IB_REVERSE_SL", found)

    def test_a_refusal_leaves_the_job_alone(self):
        self.agent.hold(self.document(recolor=False))
        found = self.agent.environment("big", NCCL_IB_SL="5", SMWARDEN_SL="1")
        self.assertEqual(found["NCCL_IB_SL"], "5")
        self.assertFalse(found.keys() & {"SMWARDEN_SL", "LD_PRELOAD"})

    def test_the_users_preloads_stay_and_stay_text(self):
        odd = "/no/it's$(x).so"
        found = self.agent.hold(self.first).environment("big", LD_PRELOAD=f"{LIBRARY} {odd}")
        self.assertEqual(found["LD_PRELOAD"], f"{odd}:{LIBRARY}")

    def test_slurms_hooks_read_their_settings_however_they_were_saved(self):
        hooks = shutil.copytree(ROOT / "etc/slurm", self.scratch.path / "hooks")
        clean = (f'STATE_DIR={self.agent.hold(self.first).state}\nRAILS="\ntoken url\n"\n'
                 f"PATH={hooks}:{BUILD}/bin:/usr/bin:/bin\n")
        (hooks / "smwarden").write_text('#!/bin/sh\necho "$*"\n')
        (hooks / "smwarden").chmod(0o755)
        for text in (clean, "\ufeff" + clean.replace("\n", "\r\n"), clean.replace("\n", "\r"),
                     clean.replace("\n", " \t\n").replace(" url", "\turl"), clean.rstrip()):
            (hooks / "hooks.conf").write_bytes(text.encode())
            said = self.scratch.run([hooks / "task-prolog"], {"SLURM_JOB_ID": "big"}).stdout
            self.assertIn("export NCCL_IB_SL=1\n", said)
            said = self.scratch.run([hooks / "report", "30", "$(id); x"])
            self.assertEqual(said.stdout + said.stderr, "--url url --token-file token --public-key "
                             "/etc/smwarden/cluster.key.pub $(id); x\n")

    def test_run_becomes_the_command_whose_children_cannot_undo_it(self):
        run = [AGENT, "run", "small", "--state-dir", self.agent.hold(self.first).state, "--"]
        script = "NCCL_IB_SL=1 UCX_RC_SL=1 printenv NCCL_IB_SL UCX_RC_SL SMWARDEN_CLASS; exit 7"
        result = self.scratch.run([*run, "sh", "-c", script, "--help"], check=False)
        self.assertEqual((result.stdout.split(), result.returncode), (["0", "default"], 7))
        self.assertEqual(self.scratch.run([*run, "./absent"], check=False).returncode, 127)
