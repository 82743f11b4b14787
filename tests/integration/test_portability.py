"""What other distributions' compilers and libraries demand of the build."""

import re
import unittest

from rig import BUILD, ROOT, Scratch

REGISTERING = """
#include "smwarden/base/registry.h"
static const int first = {0}1, second = {0}2, third = {0}3;
REGISTER(numbers, first);
REGISTER(numbers, second);
REGISTER(numbers, third);
"""
LISTING = """
#include "smwarden/base/registry.h"
#include <stdio.h>
REGISTRY(numbers, int);
int main(void) { REGISTRY_EACH(entry, numbers) printf("%d ", **entry); }
"""


class Portability(unittest.TestCase):
    def setUp(self):
        self.scratch = Scratch()
        self.addCleanup(self.scratch.close)

    def test_registries_keep_their_order_however_they_are_optimized(self):
        sources = {f"part{number}.c": REGISTERING.format(number) for number in (1, 2, 3)}
        sources["main.c"] = LISTING
        for name, text in sources.items():
            (self.scratch.path / name).write_text(text)
        for flags in "-O0", "-O2", "-O2 -flto", "-O2 -flto --param lto-min-partition=1":
            self.scratch.run(["gcc", f"-I{ROOT}/include", *flags.split(), *sources],
                             {"MAKEFLAGS": ""})
            self.assertEqual(self.scratch.run([self.scratch.path / "a.out"]).stdout,
                             "11 12 13 21 22 23 31 32 33 ", flags)

    def test_the_packages_and_the_manual_state_the_makefiles_minimums(self):
        minimums = re.findall(r"(\w+) >= ([\d.]+)", (ROOT / "Makefile").read_text())
        self.assertTrue(minimums)
        for name, version in minimums:
            for file, form in (("debian/control", r"{}\S*-dev \(>= {}\)"),
                               ("rpm/smwarden.spec", r"pkgconfig\({}\) >= {}\s"),
                               ("docs/guide/install.md", r"{}\s{}\b")):
                self.assertRegex((ROOT / file).read_text(), form.format(name, version), file)

    def test_the_preload_library_needs_no_more_than_glibc_2_28(self):
        library = BUILD / "lib/libsmwarden-sl.so"
        headers = self.scratch.run(["objdump", "-p", library]).stdout
        versions = re.findall(r"GLIBC_(\S+)", headers)
        self.assertTrue(versions)
        for version in versions:
            self.assertRegex(version, r"^2\.\d+")
            self.assertLessEqual(int(version.split(".")[1]), 28)
        # There these two are in libdl, and the loader refuses a version that names libc for them.
        self.assertRegex(headers, r"NEEDED +libdl\.so\.2")
        wanted = self.scratch.run(["nm", "-D", "--undefined-only", library]).stdout.split()
        self.assertEqual([name for name in wanted if name.startswith("dl")], ["dlopen", "dlsym"])
