"""fabric: roce. No InfiniBand device, simulator or OpenSM takes part."""

import json
import re
import shutil
import signal

from qos import AGENT, Agent, HostTest
from qos.slurm import CONF, SPANK
from qos.soft_roce import GUEST, MODULES, dscps
from rig import BUILD, ROOT, free_port, request, wait_until
from rig.linux.qemu import boot
from test_agent_roce import DCB_AFTER, DCB_BEFORE

CLI, DAEMON = BUILD / "bin/smwarden", BUILD / "bin/smwardend"
# An agent, on a host whose ports and tools are in the directory $HOST.
ON_HOST = f"""#!/bin/sh
export PATH=$HOST:$PATH
exec unshare --mount sh -c 'mount --bind $HOST/class /sys/class && exec {AGENT} "$@"' - "$@"
"""


class RoceTest(HostTest):
    def configure(self, ports, state, **qos):
        self.config = self.scratch.path / "roce.yaml"
        self.config.write_text(json.dumps({
            "cluster": "ether", "fabric": "roce", "key_file": f"{self.scratch.path}/cluster.key",
            "state_dir": f"{state}/{{node}}", "run_dir": f"{state}/{{node}}/run",
            "health": {"min_free_mb": 1},
            "members": [{"name": f"sm{n}", "address": f"127.0.0.1:{port}", "priority": 10 - n}
                        for n, port in enumerate(ports, 1)],
            "qos": {"rules": [{"min_gpus": 3, "class": "priority"}], **qos}}))
        if not (self.scratch.path / "cluster.key").exists():
            self.scratch.run([CLI, "keygen", "cluster.key"])


class Members(RoceTest):
    def setUp(self):
        super().setUp()
        self.ports, self.daemons = [free_port(), free_port()], {}
        self.configure(self.ports, self.scratch.path, hosts=["gpu[1-2]"],
                       agent_url=f"http://127.0.0.1:{free_port()}")
        self.write("on-host", ON_HOST)
        for name in "sm1", "sm2":
            self.start(name)

    def write(self, name, text):
        (path := self.scratch.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def start(self, name):
        self.daemons[name] = self.scratch.spawn([DAEMON, "-c", self.config, "--node", name],
                                                self.scratch.path / f"{name}.log")

    def cli(self, name, *words):
        result = self.scratch.run([CLI, "-c", self.config, "--node", name, *words], check=False)
        return result.stdout + result.stderr

    def await_said(self, name, words, pattern):
        try:
            wait_until(lambda: re.search(pattern, self.cli(name, *words.split()), re.S), pattern)
        except AssertionError:
            self.assertRegex(self.cli(name, *words.split()), f"(?s){pattern}")

    def add_host(self, name, dcb, mtu=4200):
        self.write(f"{name}/class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet\n")
        self.write(f"{name}/class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/0", "eth0\n")
        self.write(f"{name}/class/net/eth0/mtu", f"{mtu}\n")
        self.set_dcb(name, dcb)
        leaders = [f"--leader=http://127.0.0.1:{port}" for port in self.ports]
        return Agent(self.scratch, program=self.scratch.path / "on-host").start(
            "--public-key=cluster.key.pub", f"--host-name={name}", "--pull-interval=200ms",
            "--nvidia-smi=none", *leaders, env={"HOST": f"{self.scratch.path}/{name}"})

    def set_dcb(self, name, dcb):
        self.write(f"{name}/dcb", f"#!/bin/sh\necho '{dcb}'")

    def color(self, agent, host, job):
        found = agent.environment(job, HOST=f"{self.scratch.path}/{host}", NCCL_IB_SL="2")
        return found["NCCL_IB_SL"], found.get("NCCL_IB_TC")

    def test_recoloring_waits_for_the_hosts_and_outlasts_the_leader(self):
        first, second = self.add_host("gpu1", DCB_AFTER), self.add_host("gpu2", DCB_BEFORE, 1500)
        self.await_said("sm2", "doctor", "fails on 1 host.*gpu2: mlx5_0/1 DSCP trust")
        self.await_said("sm1", "status", "WARNING: RoCE, led by sm1, ready.*fail the RoCE.*: gpu2")
        self.assertIn("NOT recolored",
                      self.cli("sm2", "job", "add", "big", "--gpus=8", "--hosts=gpu[1-2]"))
        self.assertEqual(self.color(first, "gpu1", "big"), ("2", None))

        self.set_dcb("gpu2", DCB_AFTER)
        self.await_said("sm1", "check", "OK")
        self.await_said("sm1", "doctor", "not set up alike.*gpu2: 1 port with MTU 1500")
        self.assertEqual([self.color(first, "gpu1", job) for job in ("big", "small")],
                         [("4", "138"), ("3", "106")])

        self.write("gpu1/class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand\n")
        self.assertEqual(self.color(first, "gpu1", "big"), ("2", None))
        self.write("gpu1/class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet\n")

        self.daemons["sm1"].kill()
        self.await_said("sm2", "job add later --gpus=8 --hosts=gpu2", r"priority \(SL4\)\.\n")
        self.assertEqual(self.color(second, "gpu2", "later"), ("4", "138"))
        self.start("sm1")
        self.await_said("sm2", "check", "OK: RoCE, led by sm1")
        self.await_said("sm1", "job list", "big +priority.*later +priority")

        self.set_dcb("gpu2", DCB_BEFORE)
        self.await_said("sm1", "check", "WARNING.*fail the RoCE check.*: gpu2")
        self.assertEqual([self.color(first, "gpu1", "big"), self.color(second, "gpu2", "big")],
                         [("4", "138"), ("2", None)])

    def test_a_leader_that_was_frozen_takes_what_came_meanwhile(self):
        self.await_said("sm1", "job add early --hosts=gpu1", r"^(?!.*UNREPLICATED)Job early")
        self.daemons["sm1"].send_signal(signal.SIGSTOP)
        self.await_said("sm2", "status", "led by sm2")
        self.await_said("sm2", "job add late --hosts=gpu1", "Job late")
        self.cli("sm2", "job", "remove", "early")
        self.daemons["sm1"].send_signal(signal.SIGCONT)
        self.await_said("sm2", "status", "led by sm1")
        self.await_said("sm1", "job list", r"HOSTS\nlate [^\n]*\n$")

    def test_every_route_answers_and_what_needs_a_subnet_says_so(self):
        self.await_said("sm2", "status", "led by sm1, ready")
        token = self.cli("sm1", "token", "admin").strip()
        for port in self.ports:
            url = f"http://127.0.0.1:{port}"
            for route in json.loads(request("GET", f"{url}/v1/routes")[1])["routes"]:
                if route["path"] == "/v1/stop":
                    continue
                status, _ = request(route["method"], url + route["path"],
                                    None if route["method"] == "GET" else "{}", token)
                self.assertNotIn(status, (0, 500), route)
        for words in "handover", "link list", "topology show", "tenant list":
            self.assertIn("fabric: roce", self.cli("sm1", *words.split()), words)
        for words, said in [("config check", "is valid"), ("config reload", "is in force"),
                            ("qos show", "priority +4 +80% +DSCP 34"), ("bundle", "wrote"),
                            ("backup backup.tar.gz", "(?i)wrote")]:
            self.assertRegex(self.cli("sm1", *words.split()), said)
        self.assertIn("smwarden_leader", request("GET", f"{url}/metrics")[1])

    def test_members_are_stopped_and_restored_from_a_backup(self):
        self.await_said("sm1", "job add kept --gpus=8 --hosts=gpu1", r"^(?!.*UNREPLICATED)Job kept")
        self.cli("sm1", "backup", "backup.tar.gz")
        for name, daemon in self.daemons.items():
            self.assertIn("stops", self.cli(name, "stop"))
            self.assertEqual(daemon.wait(), 0)
            shutil.rmtree(self.scratch.path / name)
        self.assertIn("Restored", self.cli("sm1", "restore", "backup.tar.gz"))
        self.start("sm1")
        self.await_said("sm1", "job list", "kept +priority")

    def test_a_member_with_other_classes_is_a_warning(self):
        self.await_said("sm2", "status", "led by sm1, ready")
        self.configure(self.ports, self.scratch.path, agent_url="http://127.0.0.1:1", classes=[
            {"name": "priority", "share": 80, "dscp": 42},
            {"name": "default", "share": 20, "dscp": 26}])
        self.cli("sm2", "config", "reload")
        self.await_said("sm1", "check", "WARNING.*sm2 has other classes")

    def test_what_belongs_to_a_subnet_is_refused(self):
        sound = self.config.read_text()
        for old, new, cause in [
                ('"priority": 9', '"priority": 9, "port_guid": "0x12"', "there is no port"),
                ('"fabric": "roce"', '"fabric": "infiniband"', "needs 'port_guid'"),
                ('"fabric"', '"mode": "observe", "fabric"', "mode needs an InfiniBand subnet"),
                ('"rules"', '"classes": [{"name": "default", "share": 100}], "rules"',
                 "needs a dscp")]:
            self.config.write_text(sound.replace(old, new))
            self.assertIn(cause, self.cli("sm1", "config", "check"))


SCRIPT = """
hostname localhost
ip address add 198.51.100.1/32 dev lo
export SLURM_CONF=$PWD/slurm.conf PATH={build}/bin:$PATH
mkdir /run/slurm
soon() {{ until "$@" >/dev/null 2>&1; do sleep 0.5; done; }}
member() {{ name=$1; shift; smwarden -c roce.yaml --node $name "$@"; }}
recolors() {{ member $1 qos show | grep -q "are recolored. The leader is $1"; }}
is_idle() {{ test "$(sinfo -hp train -o '%D %t')" = '2 idle'; }}
agent() {{ smwarden-agent "$@" --state-dir /run/agent; }}

smwardend -c roce.yaml --node sm1 2>sm1.log &
leader=$!
smwardend -c roce.yaml --node sm2 2>sm2.log &
agent serve --public-key cluster.key.pub --host-name gpu1 --nvidia-smi none \\
    --leader http://127.0.0.1:9481 --leader http://127.0.0.1:9482 2>agent.log &
slurmctld -D 2>slurmctld.log &
for node in gpu1 gpu2; do slurmd -D -N $node 2>$node.out & done
soon test -e /run/agent/ether.qos
agent roce apply --tool none >apply.log
member sm1 token jobs slurm --output /run/token
soon recolors sm1
soon is_idle

# Both ends run in the job's first task.
job() {{
    srun --nodes=$2 --gres=gpu:2 sh -c "test \\$SLURM_PROCID != 0 || {{ . ./measure; measure $1; }}"
}}
export port=18500
job large 2
port=18501 job small 1
kill -KILL $leader
soon recolors sm2
port=18502 job large-after 2
port=18503 job small-after 1
"""


class UnderSlurm(RoceTest):
    def test_a_large_jobs_packets_carry_its_dscp_before_and_after_the_leader_dies(self):
        path = self.scratch.path
        self.configure([9481, 9482], "/run", hosts=["gpu1"], agent_url="http://127.0.0.1:9471")
        shutil.copytree(ROOT / "etc/slurm", path / "hooks")
        with open(path / "hooks/hooks.conf", "a") as settings:
            settings.write("RAILS='/run/token https://127.0.0.1:9481 https://127.0.0.1:9482'\n"
                           f"PUBLIC_KEY={path}/cluster.key.pub PATH={BUILD}/bin:$PATH\n"
                           f"export SLURM_CONF={path}/slurm.conf\n")
        (path / "slurm.conf").write_text(CONF.format(
            host="localhost", path="/run/slurm",
            hooks=f"PrologSlurmctld={path}/hooks/prolog-slurmctld\nMessageTimeout=60"))
        (path / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # which needs no systemd
        (path / "plugstack.conf").write_text(f"required {SPANK} state-dir=/run/agent\n")
        (path / "measure").write_text(GUEST[GUEST.index("measure()"):])
        boot(self.scratch, "guest", MODULES, GUEST + SCRIPT.format(build=BUILD),
             own_time=True).wait(500)
        for when in "", "-after":
            self.assertEqual([dscps(self.scratch, size + when) for size in ("large", "small")],
                             [[34] * 4, [26] * 4])
