"""What the scenarios that turn QoS on share."""

from typing import Any

from rig import Member, wait_until

RULES = {"rules": [{"min_gpus": 256, "class": "priority"}]}


def await_verified(member: Member) -> Any:
    def verified() -> Any:
        show = member.status().get("qos", {})
        return show.get("recoloring") and show.get("verification")
    return wait_until(verified, f"{member} has verified the tables")
