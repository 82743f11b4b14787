"""The example keepalived.conf, unchanged, in a real keepalived."""

from machines import UNIT, MachineTest
from rig import wait_until

EXAMPLE = "/usr/local/share/doc/smwarden/examples/keepalived/keepalived.conf"
ADDRESS = "192.0.2.10"


class Keepalived(MachineTest):
    def holders(self):
        return [machine for machine in self.machines if f"{ADDRESS}/" in machine.sh("ip address")]

    def await_address(self, leader, client):
        wait_until(lambda: self.holders() == [leader], f"only {leader} has the address")
        self.await_text(lambda: client.run(f"curl -fs -m 1 http://{ADDRESS}:9470/v1/leader",
                                           check=False).stdout, f'"node": ?"{leader}"')

    def test_the_address_follows_the_leader(self):
        sm1, sm2 = self.boot(api={"listen": "0.0.0.0:9470"})
        for machine in sm1, sm2:
            machine.sh(f"cp {EXAMPLE} /etc/keepalived && systemctl start keepalived")
        self.start_units()
        self.await_address(sm1, client=sm2)

        sm1.sh("smwarden handover")
        self.await_address(sm2, client=sm1)

        self.await_ready(sm2)
        sm2.kill_opensm()
        self.await_address(sm1, client=sm2)

        sm1.sh(f"systemctl stop {UNIT}")
        wait_until(lambda: not self.holders(), "with no leader, nobody has the address")
