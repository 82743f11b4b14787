"""The SPANK plugin under Debian's Slurm, with a second plugin that enters containers as pyxis does.
Jobs run as nobody."""

import pwd
import shutil
from pathlib import Path

from qos import AGENT, LIBRARY, ROCE_CLASSES, HostTest, private_network
from qos.images import add_file, glibc_image, musl_image
from qos.slurm import SPANK, Slurm
from rig import BUILD, ROOT, wait_until

USER = pwd.getpwnam("nobody")
AS_USER = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
WISHES = {"NCCL_IB_SL": "5", "UCX_FUTURE_SL": "5", "UCX_IB_REVERSE_SL": "5"}
PRIORITY = {"SMWARDEN_CLASS": "priority", "NCCL_IB_SL": "1", "NCCL_IB_TC": "138"}


def of_interest(listing):
    found = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {name: found[name] for name in found.keys() & {*WISHES, *PRIORITY, "LD_PRELOAD"}}


class SpankTest(HostTest):
    def start(self, *hooks):
        """Installs where the user can read, under a prefix that is in no image."""
        self.enterContext(private_network())
        self.scratch.path.chmod(0o755)
        self.program = self.install(AGENT, "bin")
        self.library = self.install(LIBRARY, "lib/smwarden")
        self.ours = f"{self.install(SPANK, 'lib/smwarden')} state-dir={self.agent.state}"
        self.container = self.install(BUILD / "rig/spank_container.so", "lib")
        self.preloaded = {**PRIORITY, "LD_PRELOAD": str(self.library)}
        self.agent.hold(self.document(classes=ROCE_CLASSES,
                                      jobs={str(job): 0 for job in range(1, 50)}))
        self.slurm = Slurm(self.scratch, f"STATE_DIR={self.agent.state}", *hooks)
        with open(self.slurm.hooks / "hooks.conf", "a") as settings:
            settings.write(f"PATH={self.program.parent}:$PATH\n")

    def install(self, file, directory):
        (place := self.scratch.path / "prefix" / directory).mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(file, place))

    def image(self, name):
        return glibc_image(self.scratch, name, self.library)

    def srun(self, *options, check=True, **environment):
        return self.scratch.run([*AS_USER, "srun", "--quiet", *options, "/usr/bin/env"],
                                {**WISHES, **environment}, check=check)

    def task(self, *options, **environment):
        """The variables of a task that starts without a word of complaint."""
        result = self.srun(*options, **environment)
        self.assertEqual(result.stderr, "")
        return of_interest(result.stdout)


class Containers(SpankTest):
    def test_the_task_prolog_works_on_the_host_and_fails_every_container(self):
        self.start("task-prolog")
        self.slurm.plug(self.container)
        self.assertEqual(self.task(), self.preloaded)
        result = self.srun(f"--image={self.image('bare')}", check=False)
        self.assertRegex(result.stderr, "TaskProlog|task_prolog")
        self.assertEqual((result.stdout, bool(result.returncode)), ("", True))
        self.slurm.plug(self.container, self.ours)
        self.assertEqual(self.task(), self.preloaded)

    def test_a_container_gets_the_library_only_if_it_can_load_it(self):
        self.start()
        bare, mounted, old = (self.image(name) for name in ("bare", "mounted", "old"))
        musl = musl_image(self.scratch, "musl")
        for root in mounted, musl:
            add_file(root, self.library)
        # To a library from the future, today's glibc is too old.
        add_file(old, self.library).write_bytes(
            self.library.read_bytes().replace(b"GLIBC_2.", b"GLIBC_9."))
        shell_less = Path(shutil.copytree(mounted, self.scratch.path / "shell-less"))
        (shell_less / "bin/sh").unlink()
        hanging = Path(shutil.copytree(mounted, self.scratch.path / "hanging"))
        self.scratch.run(["musl-gcc", "-static", "-xc", "-", "-o", hanging / "bin/sh"],
                         stdin="#include <unistd.h>\nint main(void) { pause(); }")
        inherited = {"LD_PRELOAD": str(self.library)}

        self.slurm.plug(self.container, self.ours)
        self.assertEqual(self.task(), self.preloaded)
        self.assertEqual(self.task(f"--image={mounted}"), self.preloaded)
        for root in bare, old, musl, shell_less, hanging:
            self.assertEqual(self.task(f"--image={root}", **inherited), PRIORITY, root)

        self.assertEqual(self.task(f"--container={mounted}"), PRIORITY)

        self.slurm.plug(self.ours, self.container)
        for root in bare, old:
            self.assertEqual(self.task(f"--image={root}", **inherited), PRIORITY, root)
        self.assertIn(f"because {self.container} may yet move it", self.slurm.node_logs())

        self.slurm.plug(self.container)
        self.assertIn("GLIBC_9", self.srun(f"--image={old}", check=False, **inherited).stderr)

    def test_with_the_shipped_mount_an_export_in_a_container_changes_nothing(self):
        self.start()
        self.slurm.plug(self.container, self.ours)
        root = self.image("plain")
        self.scratch.run(["chown", "-R", USER.pw_name, root])

        def after_export():
            return of_interest(self.srun(f"--image={root}", "/bin/sh", "-c",
                                         "export NCCL_IB_SL=5; exec $0").stdout)["NCCL_IB_SL"]

        self.assertEqual(after_export(), "5")
        (root / "fstab").write_text((ROOT / "etc/enroot/50-smwarden.fstab").read_text().replace(
            "@pkglibdir@", str(self.library.parent)))
        self.assertEqual(after_export(), "1")

    def test_the_images_settings_give_way_and_its_own_preload_stays(self):
        self.start()
        root = self.image("opinionated")
        add_file(root, self.library)
        (root / "environment").write_text("NCCL_IB_SL=7\nUCX_FUTURE_SL=7\nLD_PRELOAD=libc.so.6\n")
        self.slurm.plug(self.container, self.ours)
        self.assertEqual(self.task(f"--image={root}"),
                         {**PRIORITY, "LD_PRELOAD": f"libc.so.6:{self.library}"})

    def test_a_batch_script_has_the_library_and_its_container_steps_do_not(self):
        self.start()
        self.slurm.plug(self.container, self.ours)
        (out := self.scratch.path / "out").mkdir()
        out.chmod(0o777)
        self.slurm.run(*AS_USER, "sbatch", "--nodes=2", "--ntasks=4", f"--chdir={out}", "--wrap",
                       f"env >script; srun --image={self.image('bare')} /usr/bin/env >step 2>errors"
                       "; touch ended", **WISHES)
        wait_until((out / "ended").exists, "the batch job ends")
        self.assertEqual(of_interest((out / "script").read_text()), self.preloaded)
        step = (out / "step").read_text()
        self.assertEqual((of_interest(step), step.count("\nNCCL_IB_SL=1\n")), (PRIORITY, 4))
        self.assertEqual((out / "errors").read_text(), "")


class Trouble(SpankTest):
    def use_agent(self, script):
        self.program.write_text(f"#!/bin/sh\n{script}\n")

    def test_a_job_runs_as_it_asked_whatever_is_wrong_with_the_agent(self):
        self.start()
        self.slurm.plug(self.ours)
        color = "echo SMWARDEN_CLASS=x; echo SMWARDEN_SL_MASK=15; echo SMWARDEN_SL="
        for script, cause in [(f"{color}1; exit 1", "failed"), ("kill -KILL $$", "failed"),
                              (f"{color}1; sleep 600", "did not end in time"),
                              ("exec yes A=1", "printed too much"),
                              (f"{color}16", "gave an answer that cannot be read"),
                              ("echo SMWARDEN_CLASS=x", "gave an answer that cannot be read"),
                              (r"printf '\377%%n\n'", "gave an answer that cannot be read"),
                              (None, "could not be started")]:
            self.use_agent(script) if script else self.program.unlink()
            result = self.srun("--nodelist=gpu1")
            self.assertEqual((of_interest(result.stdout), result.stderr), (WISHES, ""), script)
            last = self.slurm.node_logs().rpartition("keeps its own settings")[2]
            self.assertRegex(last, f"^, because {self.program} {cause}", script)

    def test_the_agent_runs_once_a_step_as_the_user_without_the_users_variables(self):
        self.start()
        self.slurm.plug(self.ours)
        (record := self.scratch.path / "record").touch()
        record.chmod(0o666)
        self.use_agent(f"{{ grep -E '^[UG]id' /proc/$$/status; cat /proc/$$/environ; }} >>{record}")
        self.assertEqual(self.task("--nodes=1", "--ntasks=3"), WISHES)
        self.assertEqual(record.read_text().split(),
                         ["Uid:", *[str(USER.pw_uid)] * 4, "Gid:", *[str(USER.pw_gid)] * 4])

    def test_arguments_and_a_refusal(self):
        self.start()
        self.slurm.plug(f"{self.ours} statedir=/x agent= library=relative %n")
        self.assertEqual(self.task(), self.preloaded)
        for argument in "statedir=/x", "agent=", "library=relative", "%n":
            self.assertIn(f'ignoring "{argument}"', self.slurm.node_logs())
        other = self.install(LIBRARY, "elsewhere")
        moved = self.program.rename(self.program.with_name("moved"))
        self.slurm.plug(f"{self.ours} agent={moved} library={other}")
        self.assertEqual(self.task(), {**PRIORITY, "LD_PRELOAD": str(other)})
        self.slurm.plug(f"{self.ours} agent={moved} no-preload")
        self.assertEqual(self.task(), PRIORITY)
        self.agent.hold(self.document(recolor=False))
        self.assertEqual(self.task(SMWARDEN_CLASS="priority"), WISHES)
