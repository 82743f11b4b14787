"""The bridge's answers against OpenSM's, field for field. RIG_QUERIES sets how many are asked."""

import collections
import itertools
import os
import random
import re

from rig import FabricTest, fat_tree, mad, wait_until
from rig.paths import LINK_LOCAL, ask_bridge, await_armed, gid, path_query

QUERIES = int(os.environ.get("RIG_QUERIES", 2000))  # on each fabric
BATCH = 100
HOSTS = [f"node{number:03}" for number in range(1, 25)]
PREFIX = 0xfec0000000000007
RATES = ["4xEDR"] * 6 + ["4xHDR", "2xHDR", "4xFDR", "4xQDR", "1xEDR", "2xFDR", "12xDDR", "4xSDR"]
PKEYS = [0x7fff, 0x0001, 0x0102, 0x0201, 0x0033]
SERVICES = [0x0106_1234, 0x0106_03db, 0x0106_4e21, 0x77]

POLICY = """
port-groups
  port-group
    name: storage
    port-guid: {storage}
  end-port-group
  port-group
    name: tenants
    pkey: 0x0102
  end-port-group
end-port-groups
qos-levels
  qos-level
    name: default
    sl: 4
  end-qos-level
  qos-level
    name: bulk
    sl: 2
    mtu-limit: 3
    packet-life: 12
  end-qos-level
  qos-level
    name: slow
    sl: 3
    rate-limit: 6
  end-qos-level
  qos-level
    name: urgent
    sl: 1
  end-qos-level
end-qos-levels
qos-match-rules
  qos-match-rule
    qos-class: 7-9
    qos-level-name: urgent
  end-qos-match-rule
  qos-match-rule
    destination: storage
    service-id: 0x01061234,0x010603db
    qos-level-name: bulk
  end-qos-match-rule
  qos-match-rule
    source: tenants
    pkey: 0x0102
    qos-level-name: slow
  end-qos-match-rule
end-qos-match-rules
"""


def mixed_rates(topology):
    """Both ends of a cable must be given the same rate."""
    def with_rates(block):
        near = re.search(r'^\w+\t\d+ "(\w+)"', block, re.M)
        return re.sub(r'"(\w+)"(\[\d+\]\t# lid 0 )4xEDR', lambda far: '"{}"{}{}'.format(
            far[1], far[2], random.Random("".join(sorted([near[1], far[1]]))).choice(RATES)), block)

    return "\n\n".join(map(with_rates, topology.split("\n\n")))


def without_tid(answer):
    return (answer[:8] + answer[16:]).hex(" ")


class Answers(FabricTest):
    def bring_up(self, opensm_conf, chance):
        fabric = self.build(topology=mixed_rates(fat_tree(len(HOSTS), levels=3)))
        fabric.simulator.vary_mtus()
        self.guids = {host: fabric.cabling.nodes[host].guid for host in HOSTS}
        self.members_of = {pkey: {host: chance.choice(["full", "full", "limited"])
                                  for host in chance.sample(HOSTS, 14)} for pkey in PKEYS}
        partitions = "".join(
            f"p{pkey}={pkey:#06x}, sl={number} : " + "".join(
                f"{self.guids[host]:#x}={level}, " for host, level in members.items())
            + ", ".join(f"{member.guid:#x}=full" for member in fabric.members) + ";\n"
            for number, (pkey, members) in enumerate(self.members_of.items()))
        policy = fabric.path / "policy.conf"
        policy.write_text(POLICY.format(
            storage=", ".join(f"{self.guids[host]:#x}" for host in HOSTS[::5])))
        for member in fabric.members:
            member.configure(opensm_conf.format(policy=policy), partitions)
        master, standby = fabric.start()
        await_armed(fabric)
        self.ports = {host: fabric.observer.port_info(host) for host in HOSTS}
        self.master_lid, self.standby_lid = (
            fabric.observer.port_info(member.host).lid for member in (master, standby))

    def like_linux(self, chance, source, prefix):
        """As IPoIB and RDMA-CM ask."""
        fields = {"sgid": gid(self.guids[source], prefix), "count": 1,
                  "dgid": gid(self.guids[chance.choice(HOSTS)], prefix),
                  "pkey": chance.choice(PKEYS) | chance.choice([0, 0x8000])}
        if chance.random() < 0.3:
            return {**fields, "tclass": 0}
        return {**fields, "reversible": 1, "service_id": chance.choice(SERVICES),
                chance.choice(["qos_class", "tclass"]): chance.choice([0, 0, 8, 106])}

    def any_end(self, chance, host, side, prefix):
        port = self.ports[host]
        by_lid = {f"{side}lid": port.lid + chance.randrange(1 << port.lmc)}
        by_gid = {f"{side}gid": gid(self.guids[host], chance.choice([prefix, prefix, LINK_LOCAL]))}
        return chance.choices([
            by_gid, by_lid, {**by_gid, **by_lid}, {**by_gid, f"{side}lid": chance.randrange(200)},
            {f"{side}lid": chance.randrange(200)}, {f"{side}gid": gid(self.guids[host], 5)},
            {f"{side}gid": gid(1234)}], [40, 30, 10, 2, 2, 1, 1])[0]

    def anything(self, chance, source, prefix):
        options = {
            "pkey": (0.6, chance.choice([*PKEYS, 0, 0x44]) | chance.choice([0, 0x8000])),
            "count": (0.6, chance.choice([0, 1, 1, 1, 2, 127])),
            "reversible": (0.4, chance.randrange(2)), "service_id": (0.4, chance.choice(SERVICES)),
            "qos_class": (0.3, chance.randrange(12)), "sl": (0.15, chance.randrange(16)),
            "tclass": (0.2, chance.randrange(256)), "hop_limit": (0.1, chance.randrange(256)),
            "mtu": (0.25, chance.randrange(4) << 6 | chance.randrange(7)),
            "rate": (0.03, chance.randrange(256)), "lifetime": (0.03, chance.randrange(256))}
        return {**self.any_end(chance, chance.choice([source, *HOSTS[:3]]), "s", prefix),
                **self.any_end(chance, chance.choice(HOSTS), "d", prefix),
                **{name: value for name, (odds, value) in options.items()
                   if chance.random() < odds}}

    def compare(self, source, queries):
        """Yields OpenSM's record and whether the bridge gave one, for each query."""
        bridged = ask_bridge(self.fabric, source, self.standby_lid,
                             [path_query(0, method, **fields) for method, fields in queries])
        with self.fabric.simulator.port(source) as port:
            tids = [port.send(path_query(self.master_lid, method, mark=b"opensm", **fields), 60)
                    for method, fields in queries]
            real = dict(port.receive_whole() for _ in tids)
        for query, ours, theirs in zip(queries, bridged, map(real.get, tids)):
            if ours:
                self.assertIsNotNone(theirs, f"OpenSM refuses {query} from {source}")
                self.assertEqual(without_tid(ours), without_tid(theirs), f"{query} from {source}")
            yield theirs and theirs[56:], bool(ours)

    def check(self, opensm_conf, prefix=LINK_LOCAL):
        chance = random.Random(opensm_conf)
        self.bring_up(opensm_conf, chance)
        with self.fabric.simulator.port(HOSTS[0]) as port:
            lid = self.ports[HOSTS[0]].lid
            queries = [path_query(self.standby_lid, slid=lid, dlid=lid, pkey=key) for key in PKEYS]
            wait_until(lambda: any(port.ask_all(queries, 1)), "the standby's bridge answers")
        makers = (self.like_linux, [mad.GET]), (self.anything, [mad.GET, mad.GET_TABLE])
        counts, kinds = collections.Counter(), set()
        for source in itertools.islice(itertools.cycle(HOSTS), QUERIES // BATCH // 2):
            for make, methods in makers:
                queries = [(chance.choice(methods), make(chance, source, prefix))
                           for _ in range(BATCH)]
                for record, bridged in self.compare(source, queries):
                    counts[make.__name__, bool(record), bridged] += 1
                    kinds |= {record[53:57]} if bridged else set()
        print(dict(counts))
        linux, others = ([counts[kind, True, bridged] for bridged in (True, False)]
                         for kind in ("like_linux", "anything"))
        self.assertGreaterEqual(linux[0], 0.99 * sum(linux))
        self.assertGreater(others[0], 50)
        self.assertGreater(counts["like_linux", False, False], 100, "refusals")
        self.assertGreater(len({kind[1] for kind in kinds}), 2, "MTUs")
        self.assertGreater(len({kind[2] for kind in kinds}), 3, "rates")

    def test_with_a_policy_and_several_lids_for_each_port(self):
        self.check("qos TRUE\nqos_policy_file {policy}\n"
                   f"lmc 2\nsubnet_timeout 16\nsubnet_prefix {PREFIX:#x}\n", PREFIX)

    def test_with_both_keys_and_the_partitions_sls(self):
        self.check("qos TRUE\nallow_both_pkeys TRUE\nrouting_engine updn\n")
