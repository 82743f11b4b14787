#!/usr/bin/env python3
"""Runs tests/fabric/*/test_*.py and tests/integration/test_*.py, several at a time.

Each test runs in a process of its own, so setUpClass would gain nothing: the tests of a class
that defines it, or of a module with setUpModule, run together instead. A class with `alone = True`
runs with nothing beside it.
"""

import argparse
import contextlib
import faulthandler
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator, NamedTuple, Optional, TextIO

TESTS = Path(__file__).resolve().parent
SUITES = ("integration/test_*.py", "fabric/*/test_*.py")
JOB_TIMEOUT = int(os.environ.get("RIG_TEST_LIMIT", 600))
LAST_WORDS_TIMEOUT = 30


class Job(NamedTuple):
    file: Path
    tests: list[str]  # each as Class.method
    alone: bool = False

    def label(self, test: str) -> str:
        return f"{self.file.parent.relative_to(TESTS)}/{self.file.stem}.{test}"


class Outcome(NamedTuple):
    test: str
    verdict: str  # ok, FAIL or skip
    seconds: float
    detail: str
    cause: str = ""  # a few lines of the detail, for the summary


def load(file: Path) -> ModuleType:
    for directory in map(str, (TESTS / "fabric", file.parent)):
        if directory not in sys.path:
            sys.path.insert(0, directory)
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec and spec.loader
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


def find_jobs(file: Path, names: list[str]) -> list[Job]:
    try:
        module = load(file)
    except Exception:
        broken = Job(file, ["import"])  # its own process will report why
        return [broken] if not names or any(file.stem in name or name in broken.label("")
                                            for name in names) else []
    jobs: dict[object, Job] = {}
    for case in cases(unittest.defaultTestLoader.loadTestsFromModule(module)):
        kind, test = type(case), case.id().split(".", 1)[1]
        job = Job(file, [], getattr(kind, "alone", False))
        if names and not any(name in job.label(test) for name in names):
            continue
        shares_class = any("setUpClass" in vars(base) for base in kind.__mro__
                           if base is not unittest.TestCase)
        key = module if hasattr(module, "setUpModule") else kind if shares_class else test
        jobs.setdefault(key, job).tests.append(test)
    return list(jobs.values())


def cause_of(error: BaseException) -> str:
    """The last calls within the tests, and the start of the message."""
    calls = [f"{Path(frame.filename).name}:{frame.lineno}: {frame.line}"
             for frame in traceback.extract_tb(error.__traceback__)
             if TESTS in Path(frame.filename).parents]
    return "\n".join(calls[-4:] + f"{type(error).__name__}: {error}".splitlines()[:4])


def logs_of(test: Any) -> str:
    try:
        return str(test.failure_logs()) if hasattr(test, "failure_logs") else ""
    except Exception as error:
        return f"(no logs: {error})"


class Recorder(unittest.TestResult):
    """Writes a line of JSON for each test as it ends."""

    def __init__(self, output: TextIO) -> None:
        super().__init__()
        self._output = output
        self._started = 0.0
        self.running: Optional[unittest.TestCase] = None
        self._problems: list[tuple[str, str]] = []
        self._cause = ""

    def _problem(self, test: Any, verdict: str, detail: str) -> None:
        self._problems.append((verdict, detail))
        if not self.running:  # in the set-up of a class or module
            self._write(str(test), 0)

    def _failure(self, test: unittest.TestCase, err: Any, heading: str = "") -> None:
        super().addFailure(test, err)
        detail = heading + self.failures[-1][1]
        if not self._cause:
            self._cause = heading + cause_of(err[1])
            detail += logs_of(test)
        self._problem(test, "FAIL", detail)

    def _write(self, name: str, seconds: float) -> None:
        verdicts = {verdict for verdict, _ in self._problems}
        verdict = "FAIL" if "FAIL" in verdicts else "skip" if verdicts else "ok"
        detail = "\n".join(text for _, text in self._problems)
        print(json.dumps(Outcome(name, verdict, seconds, detail, self._cause)), file=self._output,
              flush=True)
        self._problems, self._cause = [], ""

    def startTest(self, test: unittest.TestCase) -> None:
        self._started, self.running = time.monotonic(), test

    def stopTest(self, test: unittest.TestCase) -> None:
        self.running = None
        self._write(test.id().split(".", 1)[1], time.monotonic() - self._started)

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        self._failure(test, err)

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self._failure(test, err)

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err:
            self._failure(test, err, f"{subtest}\n")

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        self._problem(test, "skip", reason)

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self._problem(test, "skip", "expected to fail")


def work(file: str, results: str, *tests: str) -> None:
    def last_words(*_: object) -> None:
        print(logs_of(recorder.running), flush=True)
        os._exit(1)  # cleaning up might hang too, and the janitor does it

    with open(results, "w") as output:
        recorder = Recorder(output)
        signal.signal(signal.SIGTERM, last_words)
        faulthandler.register(signal.SIGTERM, chain=True)
        unittest.defaultTestLoader.loadTestsFromNames(tests, load(Path(file))).run(recorder)


def await_end(worker: "subprocess.Popen[bytes]") -> str:
    """Says how it ended. One that takes too long is asked for its threads' stacks and its logs."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        return f"exited with {worker.wait(JOB_TIMEOUT)}"
    worker.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        worker.wait(LAST_WORDS_TIMEOUT)
    worker.kill()
    worker.wait()
    return f"was stopped after {JOB_TIMEOUT} s"


def run_job(job: Job) -> list[Outcome]:
    with tempfile.NamedTemporaryFile("r") as results, \
            tempfile.TemporaryFile("w+", errors="replace") as output:
        ending = await_end(subprocess.Popen(
            [sys.executable, __file__, "--worker", job.file, results.name, *job.tests],
            stdin=subprocess.DEVNULL, stdout=output, stderr=output))
        outcomes = [Outcome(*json.loads(line)) for line in results]
        output.seek(0)
        printed = output.read()
    if ending != "exited with 0" or not outcomes:
        reported = {outcome.test for outcome in outcomes}
        missing = [test for test in job.tests if test not in reported] or ["exit"]
        cause = f"The test's process {ending}."
        outcomes += [Outcome(test, "FAIL", 0, cause, cause) for test in missing]
    return [outcome._replace(test=job.label(outcome.test),
                             detail=f"{outcome.detail}\n{printed}".strip()) for outcome in outcomes]


def run_jobs(jobs: list[Job], width: int) -> Iterator[Outcome]:
    pool = ThreadPoolExecutor(width)
    try:
        for future in as_completed([pool.submit(run_job, job) for job in jobs]):
            yield from future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def report(outcome: Outcome) -> Outcome:
    if outcome.verdict == "skip" and os.environ.get("CI") == "true":
        cause = f"Skipped, which CI does not allow: {outcome.detail}"
        outcome = outcome._replace(verdict="FAIL", detail=cause, cause=cause)
    print(f"{outcome.verdict:4} {outcome.seconds:5.1f} s  {outcome.test}", flush=True)
    if outcome.verdict != "ok":
        print(textwrap.indent(outcome.detail, "    "), flush=True)
    return outcome


def summarize(outcomes: list[Outcome]) -> None:
    """Repeats each failure in short, since the end of a log may be all that is kept."""
    for outcome in outcomes:
        if outcome.verdict == "FAIL":
            print(f"\nFailed: {outcome.test}")
            for line in outcome.cause.splitlines()[:9]:
                print(f"    {line[:200]}")
    counts = Counter(outcome.verdict for outcome in outcomes)
    if counts["skip"]:
        print(f"{counts['skip']} skipped")
    print(f"{counts['ok']} passed, {counts['FAIL']} failed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the tests whose name contains one of these")
    parser.add_argument("-j", "--jobs", type=int, default=min(16, 3 * len(os.sched_getaffinity(0))),
                        help="tests at a time (default: %(default)s, since most of them wait)")
    parser.add_argument("--repeat", type=int, default=1, help="run each test so many times")
    parser.add_argument("--opensm", metavar="PATH", help="run this OpenSM on the simulated fabric")
    parser.add_argument("--list", action="store_true", help="only name the tests")
    arguments = parser.parse_args()

    if arguments.opensm:
        os.environ["RIG_OPENSM"] = os.path.abspath(arguments.opensm)
    names = [name.removeprefix("tests/").removesuffix(".py") for name in arguments.names]
    jobs = [job for suite in SUITES for file in sorted(TESTS.glob(suite))
            for job in find_jobs(file, names)] * arguments.repeat
    labels = [job.label(test) for job in jobs for test in job.tests]
    unknown = [name for name in names if not any(name in label for label in labels)]
    if unknown and not any(job.tests == ["import"] for job in jobs):
        parser.error(f"no test has such a name: {', '.join(unknown)}")
    if arguments.list:
        print("\n".join(labels))
        return 0
    outcomes = [report(outcome) for alone, width in ((False, arguments.jobs), (True, 1))
                for outcome in run_jobs([job for job in jobs if job.alone == alone], width)]
    summarize(outcomes)
    return int(any(outcome.verdict == "FAIL" for outcome in outcomes))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        work(*sys.argv[2:])
    else:
        sys.exit(main())
