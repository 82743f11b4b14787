"""Times a member's answers from a process of its own, where the rig's threads cannot delay it."""

import contextlib
import http.client
import json
import select
import subprocess
import sys
import time
from typing import Iterator

PATHS = "/v1/status", "/metrics"
PAUSE_SECONDS = 0.01


@contextlib.contextmanager
def sampling(port: int) -> Iterator[dict[str, list[float]]]:
    """After the block, the result holds the seconds that each answer took, by path."""
    samples: dict[str, list[float]] = {}
    with subprocess.Popen([sys.executable, __file__, str(port)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as sampler:
        assert sampler.stdout and sampler.stdout.readline() == "ready\n"
        yield samples
        samples.update(json.loads(sampler.communicate()[0]))


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[int(share * (len(samples) - 1))]


def main() -> None:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    samples: dict[str, list[float]] = {path: [] for path in PATHS}
    print("ready", flush=True)
    while True:
        for path in PATHS:
            start = time.perf_counter()
            connection.request("GET", path)
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200
            samples[path].append(time.perf_counter() - start)
            if select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
                print(json.dumps(samples))
                return


if __name__ == "__main__":
    main()
