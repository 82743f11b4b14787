"""make install, the packages, the manual and completion."""

import json
import re
import shutil
import unittest

from machines import UNIT, MachineTest
from rig import BUILD, ROOT, Scratch, wait_until

NO_JOBSERVER = {"MAKEFLAGS": ""}


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def broken_links(directory):
    """The links in the documents there that lead to no file, or to no heading in it."""
    def anchors(page):
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall(r"(?m)^#+ (.*)", page.read_text())}

    links = [(page, *link.partition("#")[::2]) for page in directory.rglob("*.md")
             for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())]
    assert len(links) > 50, links
    return [f"{page.name}: {name}#{anchor}" for page, name, anchor in links
            for target in [page.parent / (name or page.name)]
            if not target.exists() or anchor and anchor not in anchors(target)]


class Installed(unittest.TestCase):
    def setUp(self):
        self.scratch = Scratch()
        self.addCleanup(self.scratch.close)
        self.stage = self.scratch.path / "a stage"
        self.prefix = self.stage / "opt/sm"
        self.make("install")
        self.description = json.loads(self.output(self.prefix / "bin/smwarden", "--describe"))

    def output(self, *command):
        result = self.scratch.run(command, NO_JOBSERVER)
        self.assertEqual(result.stderr, "")
        return result.stdout

    def make(self, target):
        self.output("make", "-C", ROOT, "-o", "programs", target, f"BUILD={BUILD}",
                    f"DESTDIR={self.stage}", "prefix=/opt/sm")

    def test_prefix_holds_everything_and_settings_survive(self):
        self.assertEqual({name[:7] for name in files_under(self.stage)}, {"opt/sm/"})
        for name in "lib/systemd/system/smwardend@.service", "lib/ocf/resource.d/smwarden/smwarden":
            text = (self.prefix / name).read_text()
            self.assertIn("/opt/sm/sbin/smwardend", text)
            self.assertNotRegex(text, r"@\w+dir@")
        environment = self.scratch.run([self.prefix / "bin/smwarden-agent", "serve"], check=False)
        self.assertIn("--public-key", environment.stderr)

        setting = self.prefix / "etc/smwarden/slurm/hooks.conf"
        setting.write_text("mine")
        self.make("install")
        self.make("uninstall")
        self.assertEqual(setting.read_text(), "mine")
        self.assertEqual(files_under(self.prefix), {
            "etc/logrotate.d/smwarden", "etc/smwarden/agent.env", "etc/smwarden/slurm/hooks.conf"})

    def test_the_documents_links_lead_somewhere(self):
        self.assertEqual(broken_links(self.prefix / "share/doc/smwarden"), [])

    def test_the_plugin_goes_where_the_loader_looks_unaided(self):
        name = "libsmwarden-takeover.so"
        self.output("make", "-C", ROOT, "-o", BUILD / "lib" / name, "install-plugin",
                    f"BUILD={BUILD}", f"DESTDIR={self.stage}")
        plugin, = self.stage.rglob(name)
        loader = re.search(r"interpreter: (\S+)\]", self.output("readelf", "-l", "/bin/sh"))[1]
        self.assertIn(f"/{plugin.parent.relative_to(self.stage)} (system search path)",
                      self.output(loader, "--help"))

    def test_programs_are_hardened(self):
        for name in ("sbin/smwardend", "bin/smwarden", "bin/smwarden-agent",
                     "libexec/smwarden/smwarden-agent-serve"):
            headers = self.output("readelf", "-W", "-l", "-d", "--dyn-syms", self.prefix / name)
            for mark in "NOW PIE", "GNU_RELRO", "GNU_STACK.* RW ", "__stack_chk_fail", "printf_chk":
                self.assertRegex(headers, mark, name)

    def manual(self, name):
        page = self.prefix / f"share/man/man{name[-1]}/{name}"
        return self.output("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", page)

    def test_the_manual_is_complete(self):
        pages = {page.name: self.manual(page.name) for page in self.prefix.glob("share/man/*/*")}
        commands = self.description["commands"]
        flags = self.description["flags"] + [flag for entry in commands for flag in entry["flags"]]
        wanted = {
            "smwarden.1": [entry["name"] for entry in commands] +
                          [f"--{flag['name']}" for flag in flags],
            "smwarden.yaml.5": [option["key"] for option in self.description["options"]]}
        for page, program in ("smwardend.8", "sbin/smwardend"), \
                             ("smwarden-agent.8", "bin/smwarden-agent"):
            usage = self.output(self.prefix / program, "--help")
            wanted[page] = re.findall(r"--[a-z-]+", usage)
        for page, names in wanted.items():
            self.assertTrue(names)
            for name in names:
                self.assertTrue(re.search(rf"[ \[]{re.escape(name)}\b", pages[page]), (page, name))

    def complete(self, line):
        program, *words = line.split(" ")
        script = self.prefix / f"share/bash-completion/completions/{program}.bash"
        return self.output(
            "bash", "-c", '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
            f'_{program.replace("-", "_")}; echo "${{COMPREPLY[*]}}"',
            script, self.prefix / "bin" / program, *words).split()

    def test_completion(self):
        self.assertEqual(set(self.complete("smwarden ")),
                         {entry["name"].split()[0] for entry in self.description["commands"]})
        for line, words in {"smwarden hand": ["handover"],
                            "smwarden -c x config r": ["reload", "rollback"],
                            "smwarden --node = status pause ": ["on", "off"],
                            "smwarden handover --fo": ["--force"],
                            "smwarden status --fo": [],
                            "smwarden -c /dev/nul": ["/dev/null"],
                            "smwarden -c /none drain ": [],
                            "smwarden-agent roce a": ["apply"],
                            "smwarden-agent serve --pub": ["--public-key"]}.items():
            self.assertEqual(self.complete(line), words, line)

    def test_every_version_is_the_programs(self):
        version = re.escape(self.output(self.prefix / "bin/smwarden", "--version").split()[1])
        self.assertRegex((ROOT / "debian/changelog").read_text(), rf"\Asmwarden \({version}\)")
        self.assertRegex((ROOT / "rpm/smwarden.spec").read_text(), rf"\nVersion: +{version}\n")


class Packages(MachineTest):
    """One test, because compiling is what takes the time."""

    def clone(self, scratch):
        """A clone, by URL, of a repository that holds the sources as they are now."""
        git = ["git", "--git-dir", scratch.path / "origin.git", "--work-tree", ROOT,
               "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        scratch.run(["git", "init", "--bare", "origin.git"])
        scratch.run([*git, "-C", ROOT, "add", "."])
        scratch.run([*git, "commit", "--no-gpg-sign", "-m", "Sources"])
        scratch.run(["git", "clone", f"file://{scratch.path}/origin.git", "smwarden"])
        return scratch.path / "smwarden"

    def build_packages(self, scratch, source):
        # Optimizing and debug information would only slow the compiler down.
        scratch.run(["env", "-C", source, "dpkg-buildpackage", "-b", "--no-sign"], timeout=500,
                    env={**NO_JOBSERVER, "DEB_CFLAGS_APPEND": "-g0",
                         "DEB_BUILD_OPTIONS": "parallel=2 noopt noautodbgsym nostrip"})
        scratch.run(["env", "-C", source, "rpmbuild", "-bb", "--build-in-place", "--nodeps",
                     "--define", f"_topdir {scratch.path}/rpm",
                     "--define", f"_dbpath {scratch.path}/rpm/db", "rpm/smwarden.spec"],
                    NO_JOBSERVER)

    def check_rpms(self, machine):
        """In a root of their own, since this is not an RPM system."""
        machine.sh("rpm --root /tmp/el --install --nodeps --noscripts /sim/*.rpm")
        self.assertIn("smwardend", machine.sh("/tmp/el/usr/sbin/smwardend --version"))
        self.assertIn("/usr/libexec/smwarden/smwarden-agent-serve",
                      machine.sh("rpm --root /tmp/el --query --list smwarden-agent"))
        self.assertIn("/etc/smwarden/agent.env",
                      machine.sh("rpm --root /tmp/el --query --configfiles smwarden-agent"))
        self.assertEqual(broken_links(machine.path("/tmp/el/usr/share/doc/smwarden")), [])
        opensm = machine.sh("dpkg-query -W -f '${source:Upstream-Version}' opensm")
        self.assertIn(f"opensm = {opensm}\n",
                      machine.sh("rpm --root /tmp/el --query --requires smwarden-opensm-plugin"))
        slurm = re.search(r"\d+\.\d+", machine.sh("slurmd --version"))[0]
        self.assertEqual(machine.sh("rpm --root /tmp/el --query --conflicts smwarden-spank"),
                         f"slurm < {slurm}\nslurm > {slurm}.999")

    def check_debs(self, machine):
        self.assertEqual(broken_links(machine.path("/usr/share/doc/smwarden")), [])
        self.assertIn("PORT_GUID", machine.run("smwarden-first-run-check", check=False).stderr)
        machine.sh("test -x /usr/share/smwarden/hooks/sharp-am && "
                   "test -f /usr/lib/smwarden/libsmwarden-bridge.so && "
                   "test -f /usr/lib/smwarden/spank_smwarden.so")
        for ours, other in ("opensm-plugin", "opensm"), ("spank", "slurm-wlm-basic-plugins"):
            for version in "1", "99":
                plan = machine.sh(
                    f"cd /tmp && mkdir -p other/DEBIAN && printf '%s\\n' 'Package: {other}' "
                    f"'Version: {version}' 'Architecture: all' >other/DEBIAN/control && "
                    "dpkg-deb --build other && apt-get --simulate -o Dir::Etc::SourceParts=/none "
                    "-o Dir::Etc::SourceList=/none install ./other.deb")
                self.assertIn(f"Remv smwarden-{ours} ", plan)

    def test_a_package_and_a_clone_fail_over(self):
        with Scratch() as scratch:
            source = self.clone(scratch)
            self.build_packages(scratch, source)
            sm1, sm2 = self.boot(install=False)
            for package in *scratch.path.glob("*.deb"), *scratch.path.glob("rpm/RPMS/*/*.rpm"):
                shutil.copy(package, self.fabric.path)
            sm2.install(source, source / "build", "install-plugin")
        self.check_rpms(sm2)

        # A container's dpkg may be told to leave documents out.
        sm1.sh("dpkg --path-include '*' --install /sim/*.deb")
        self.check_debs(sm1)
        self.assertEqual(sm1.sh("systemctl list-units --plain --no-legend 'smwarden*' 'opensm*'; "
                                "find /etc/systemd/system -name '*smwarden*'"), "")
        sm1.sh("systemctl start smwarden-agent")
        self.start_units()
        self.assertEqual(sm1.sh(
            "bash -c '. /usr/share/bash-completion/bash_completion; __load_completion smwarden; "
            "COMP_WORDS=(smwarden drain s); COMP_CWORD=2; _smwarden; echo ${COMPREPLY[*]}'"),
            "sm1 sm2")

        def pids():
            return [sm1.unit("MainPID", unit) for unit in (UNIT, "smwarden-agent")]

        with self.undisturbed(sm1, seconds=1):
            before = pids()
            sm1.sh("dpkg --install /sim/*.deb")
            self.assertFalse({"0", *before} & set(pids()), "an upgrade restarts what runs")
            self.await_ready(sm1)

        sm1.kill_opensm()
        self.await_ready(sm2)
        sm2.kill_opensm()
        self.await_ready(sm1)

        with self.undisturbed(sm1, seconds=1):
            sm1.sh("dpkg --purge smwarden smwarden-cli smwarden-agent smwarden-spank")
            wait_until(lambda: pids() == ["0", "0"], "both daemons have stopped")
        self.assertTrue(sm1.path("/var/lib/smwarden/rail0/guid2lid").exists())
        self.assertTrue(sm1.path("/etc/smwarden/cluster.key").exists())
