"""What can go wrong, and how each is repaired."""

import signal
from typing import Callable, NamedTuple

from rig import Member

Action = Callable[[Member], object]


class Fault(NamedTuple):
    name: str
    inject: Action
    repair: Action
    fatal: bool  # to a master
    breaks_routes: bool = False


def nothing(member: Member) -> None:
    """The supervisor is to repair it."""


def heal_network(member: Member) -> None:
    member.fabric.network.heal()


def mute(member: Member) -> None:
    for peer in member.fabric.members:
        member.fabric.network.cut_one_way(member.name, peer.name)


def isolate_leaf(member: Member) -> None:
    member.fabric.links.split(member.fabric.cabling.switch_port(member.host)[0])


def thaw_opensm(member: Member) -> None:
    if member.opensm_pid():
        member.thaw()


def reboot_a_host(member: Member) -> None:
    member.fabric.links.unplug("node007", forget_lid=True)
    member.fabric.links.plug("node007")


ON_A_MEMBER = [
    Fault("OpenSM killed", Member.kill_opensm, nothing, True),
    Fault("OpenSM terminated", lambda m: m.signal_opensm(signal.SIGTERM), nothing, True),
    Fault("OpenSM hangs", lambda m: m.signal_opensm(signal.SIGSTOP), thaw_opensm, True),
    Fault("host dies", Member.power_off, Member.power_on, True),
    Fault("link lost", Member.unplug, Member.plug, True),
    Fault("host freezes", Member.freeze, Member.thaw, True),
    Fault("leaf cut off", isolate_leaf, lambda m: m.fabric.links.merge(), True, True),
    Fault("supervisor killed", Member.kill_supervisor, Member.start, False),
    Fault("supervisor stopped", Member.stop_supervisor, Member.start, False),
    Fault("supervisor frozen", lambda m: m.signal_supervisor(signal.SIGSTOP),
          lambda m: m.signal_supervisor(signal.SIGCONT), False),
]
# The background to the above.
ON_A_NETWORK = [
    Fault("management network down", lambda m: m.fabric.network.cut(), heal_network, False),
    Fault("member off the management network", lambda m: m.fabric.network.cut(m.name),
          heal_network, False),
    Fault("member unheard", mute, heal_network, False),
    Fault("2% MAD loss", lambda m: m.fabric.impair(loss=0.02), lambda m: m.fabric.impair(), False),
    Fault("spine lost", lambda m: m.fabric.links.unplug("spine01"),
          lambda m: m.fabric.links.plug("spine01"), False, True),
    Fault("host reboots", reboot_a_host, nothing, False),
]
