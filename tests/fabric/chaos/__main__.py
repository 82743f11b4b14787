"""Random faults, orders and job writes on simulated fabrics, judged from outside smwarden."""

import argparse
import itertools
import multiprocessing.pool
import os
import random
import sys
import time
from collections import Counter

from .run import Result, run_fabric


def run_all(arguments: argparse.Namespace) -> list[Result]:
    """Starts fabrics, each with the next seed, until there have been enough faults or minutes."""
    deadline = time.time() + arguments.minutes * 60 if arguments.minutes else float("inf")
    wanted = arguments.faults or (sys.maxsize if arguments.minutes else 100)
    seeds = itertools.count(arguments.seed)
    results: list[Result] = []
    running: dict[multiprocessing.pool.AsyncResult[Result], int] = {}
    with multiprocessing.Pool(arguments.fabrics) as pool:
        while True:
            for job in [job for job in running if job.ready()]:
                del running[job]
                results.append(job.get())
            left = wanted - sum(sum(r.faults.values()) for r in results) - sum(running.values())
            if left > 0 and time.time() < deadline and len(running) < arguments.fabrics:
                count = min(left, arguments.per_fabric)
                running[pool.apply_async(run_fabric, (next(seeds), count, deadline))] = count
            elif not running:
                return results
            time.sleep(0.2)


def report(results: list[Result], seed: int) -> None:
    faults = sum((result.faults for result in results), Counter[str]())
    orders = sum((result.orders for result in results), Counter[str]())
    violations = [violation for result in results for violation in result.violations]
    for name, count in faults.most_common() + orders.most_common():
        print(f"{count:5}  {name}")
    print(*violations, sep="\n")
    print(f"{sum(faults.values())} faults from seed {seed}, {sum(orders.values())} orders, "
          f"{sum(result.job_writes for result in results)} acknowledged job writes, "
          f"{sum(result.changes_of_master for result in results)} changes of master, two masters "
          f"for at most {max(result.longest_dual_master for result in results):.2f} s, "
          f"{len(violations)} violations")


def main() -> int:
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--faults", type=int, help="stop after so many (default: 100)")
    parser.add_argument("--minutes", type=float, help="stop after so long")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6),
                        help="of the first fabric; each further one takes the next")
    parser.add_argument("--fabrics", type=int, default=2 * len(os.sched_getaffinity(0)),
                        help="side by side (default: %(default)s, two for each core)")
    parser.add_argument("--per-fabric", type=int, default=40,
                        help="faults before a fabric is replaced (default: 40)")
    arguments = parser.parse_args()
    if min(arguments.fabrics, arguments.per_fabric, arguments.faults or 1) < 1:
        parser.error("counts must be at least 1")
    results = run_all(arguments)
    report(results, arguments.seed)
    return int(any(result.violations for result in results))


if __name__ == "__main__":
    sys.exit(main())
