"""A reducer's share of the data follows what its link really carries. Every sum is checked."""

import time

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import RAW
from tools.lab.group import REDUCING_KINDS, Group
from tools.lab.process import eventually

RATE = 100_000_000


class RatesTest(DeploymentTest):
    def follows_its_link(self, kind):
        site = self.deploy(lab=True, env=RAW)
        site.sidecar()
        changing, _ = (reducer.host for reducer in site.add_reducers(2, RATE))
        hosts = [site.new_host(RATE) for _ in range(3)]
        group = Group(site, kind, hosts).work()
        group.train(sleep=0)
        shares = []

        def sent():
            return sum(host.link_bytes()[0] for host in hosts)

        def share():
            """Of what the ranks send in the next few steps."""
            start, received = sent(), changing.link_bytes()[1]
            eventually(lambda: sent() > start + 3 * len(hosts) * 4 * group.count, group.logs)
            shares.append((changing.link_bytes()[1] - received) / (sent() - start))
            return shares[-1]

        def history():
            return f"{[round(value, 3) for value in shares]}\n{group.logs()}"

        eventually(lambda: share() > 0.1, history)
        time.sleep(1)
        before = share()
        site.network.set_rate(changing, RATE // 20)
        eventually(lambda: share() < before / 4 and share() < before / 4, history)
        site.network.set_rate(changing, RATE)
        eventually(lambda: share() > before / 2 and share() > before / 2, history, patience=90)
        group.stop_training()

    def test_a_slow_reducer_loses_its_share_and_regains_it_once_well(self):
        self.together(self.follows_its_link, REDUCING_KINDS)
