"""A scheduler that reports jobs all the time, and remembers what was acknowledged."""

import json
import random
import threading
from typing import Any, Optional

from rig import BUILD, Fabric, Member, free_port, request, wait_until

PAUSE_SECONDS = 0.4
ANSWER_SECONDS = 3
MERGE_SECONDS = 15


class Scheduler:
    """A job is added, resized and removed. A write that is not acknowledged may arrive at any later
    time, so it is that job's last."""

    def __init__(self, fabric: Fabric, seed: int) -> None:
        """Turns QoS on, for members that have yet to start."""
        self.acknowledged = 0
        self._fabric, self._chance = fabric, random.Random(seed)
        self._allowed: dict[str, set[Optional[int]]] = {}  # each job's GPUs; None if it is gone
        self._to_change: list[str] = []
        self._lock, self._closed = threading.Lock(), threading.Event()
        # One for each member, so that a member that does not answer holds up no other write.
        self._threads = [threading.Thread(target=self._keep_writing, args=[member])
                         for member in fabric.members]
        self._agent_port = free_port()
        fabric.reconfigure({"qos": {"rules": [{"min_gpus": 256, "class": "priority"}],
                                    "agent_url": f"http://{{host}}:{self._agent_port}"}})

    def start(self) -> None:
        path = self._fabric.path
        self._token = self._fabric.members[0].token("jobs", "chaos")
        self._fabric.scratch.spawn(
            [BUILD / "bin/smwarden-agent", "serve", "--listen", f"127.0.0.1:{self._agent_port}",
             "--state-dir", path / "agent", "--public-key", f"{self._fabric.key_file}.pub",
             "--pull-interval", "1h"], path / "agent.log")
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closed.set()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()

    def _call(self, member: Member, method: str, path: str, body: Any = None) -> dict[str, Any]:
        """The answer; empty if none came."""
        status, text = request(method, member.url + path, body and json.dumps(body), self._token,
                               ANSWER_SECONDS)
        return dict(json.loads(text)) if status else {}

    def _keep_writing(self, member: Member) -> None:
        while not self._closed.wait(PAUSE_SECONDS):
            with self._lock:
                job, gpus = self._choose_write()
                self._allowed.setdefault(job, {None}).add(gpus)
            if self._write(member, job, gpus).get("replicated"):
                with self._lock:
                    self._allowed[job] = {gpus}
                    # Some are left alone for good, since a later write would hide their loss.
                    if gpus and self._chance.random() < 0.5:
                        self._to_change.append(job)
                    self.acknowledged += 1

    def _choose_write(self) -> tuple[str, Optional[int]]:
        chance = self._chance
        gpus = chance.randrange(1, 512)
        if self._to_change and chance.random() < 0.5:
            job = self._to_change.pop(chance.randrange(len(self._to_change)))
            return job, chance.choice([None, None, gpus])
        return f"job{len(self._allowed)}", gpus

    def _write(self, member: Member, job: str, gpus: Optional[int]) -> dict[str, Any]:
        if gpus is None:
            return self._call(member, "DELETE", f"/v1/jobs/{job}")
        return self._call(member, "POST", "/v1/jobs",
                          {"id": job, "gpus": gpus, "hosts": "127.0.0.1"})

    def _losses(self, leader: Member) -> list[str]:
        with self._lock:  # so that no write begins or counts as acknowledged meanwhile
            answer = self._call(leader, "GET", "/v1/jobs")
            if "jobs" not in answer:
                return [f"{leader} lists no jobs: {answer}"]
            listed = {job["id"]: job["gpus"] for job in answer["jobs"]}
            return [f"{job} has {listed.get(job)} GPUs, not one of {allowed}"
                    for job, allowed in self._allowed.items() if listed.get(job) not in allowed]

    def check(self, leader: Member) -> None:
        """A member that has just returned may hold the only copy, so the leader is given time."""
        assert all(thread.is_alive() for thread in self._threads), "the scheduler has crashed"
        try:
            wait_until(lambda: not self._losses(leader), "the jobs are right", MERGE_SECONDS)
        except AssertionError:
            raise AssertionError(
                f"acknowledged job writes are lost: {self._losses(leader)[:5]}") from None
