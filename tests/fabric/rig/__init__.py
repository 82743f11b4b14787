"""A simulated InfiniBand fabric for tests, benchmarks and the demo.

See docs/internals/testing.md.
"""

from .case import BRISK, EAGER_SECONDS, EAGER_STANDBY, FabricTest
from .fabric import Fabric
from .mad import DISCOVERING, MASTER, NOT_ACTIVE, STANDBY
from .member import Member
from .opensm import ISOLATING, NVIDIA_STAND_IN, PLUGIN_CONF, PlainOpenSM
from .scratch import BUILD, ROOT, Scratch, free_port
from .topology import fat_tree
from .waiting import holds_for, wait_until
from .web import request

__all__ = ["BRISK", "BUILD", "DISCOVERING", "EAGER_SECONDS", "EAGER_STANDBY", "ISOLATING", "MASTER",
           "NOT_ACTIVE", "NVIDIA_STAND_IN", "PLUGIN_CONF", "ROOT", "STANDBY", "Fabric",
           "FabricTest", "Member", "PlainOpenSM", "Scratch", "fat_tree", "free_port", "holds_for",
           "request", "wait_until"]
