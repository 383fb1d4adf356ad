"""Every call of weft.h between three processes: in shared memory, on tcp and through a sidecar."""

import functools
import itertools
import sys

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import JOB
from tools.lab.process import PATIENCE, do, succeed, tell
from tools.lab.programs import LIBWEFT
from tools.lab.puppet import footprint

INVALID_ARGUMENT, MISMATCH, PEER = 1, 2, 3
# Counts of floats. Only the first may be sent before its receive is posted.
SMALL, LARGE = 1001, 300_001
TENANT = {"WEFT_PROGRESS": "sidecar"}
# Each rank's variables. The last has pairs of tenants, and of a tenant with an ordinary rank.
MODES = {
    "memory": [{}] * 3,
    "fabric": [{"WEFT_LANES": "fabric"}] * 3,
    "sidecar": [{}, TENANT, TENANT],
}


def start_callers(site, variables):
    command = [sys.executable, "-B", "-m", "tools.e2e.caller", site.locate(LIBWEFT)]
    return [site.rank(i, len(variables), env, command=command) for i, env in enumerate(variables)]


def ask(rank, order, **arguments):
    return do([rank], order, **arguments)[0]


def in_each_mode(body):
    """Gives the test a deployment, and ranks that have joined."""

    @functools.wraps(body)
    def test(self):
        def case(mode):
            with self.deploy() as site:
                site.pod = site.sidecar()
                ranks = start_callers(site, MODES[mode])
                do(ranks, "join")
                body(self, site, ranks)

        self.together(case, MODES)

    return test


class CollectivesTest(DeploymentTest):
    @in_each_mode
    def test_each_is_exact_in_each_form_and_placement(self, site, ranks):
        do(ranks, "collectives", counts=[0, 1, SMALL, 100_003])

    @in_each_mode
    def test_bad_arguments_are_refused_and_change_nothing(self, site, ranks):
        for title, (status, message) in ask(ranks[1], "misuse")["outcomes"].items():
            self.assertEqual(status, INVALID_ARGUMENT, f"{title}: {message}")
            if (word := title.split()[0]) in ("peer", "tag", "root", "overlap"):
                self.assertIn(word, message, title)
        do(ranks, "collectives", counts=[5])


class PairsTest(DeploymentTest):
    @in_each_mode
    def test_each_size_in_each_form(self, site, ranks):
        counts = [0, 1, 16_384, 16_385, LARGE]
        for label, (count, sending, receiving) in enumerate(
            itertools.product(counts, ["", "request"], ["", "request"])
        ):
            source, target = label % 3, (label + 1) % 3
            message = {"count": count, "label": label}
            ranks[source].tell("send", peer=target, name=sending, shift=label % 2, **message)
            ranks[target].tell("recv", peer=source, name=receiving, shift=label % 5, **message)
            succeed([ranks[source], ranks[target]])
            do(ranks, "wait_for_all")

    @in_each_mode
    def test_a_receive_takes_the_oldest_send_with_its_tag(self, site, ranks):
        tags, counts = [7, 7, 0, 2**31 - 1, 7, 0], [LARGE, SMALL, SMALL, LARGE, LARGE, 0]
        messages = [{"tag": tags[i], "count": counts[i], "label": i} for i in range(len(tags))]
        for order in [range(6), [3, 2, 5, 0, 1, 4]]:
            for message in messages:
                ask(ranks[0], "send", peer=1, name=str(message), **message)
            for index in order:
                ask(ranks[1], "recv", peer=0, **messages[index])
            ask(ranks[0], "wait_for_all")

            for index in order:
                ask(ranks[1], "recv", peer=2, name=str(index), **messages[index])
            for message in messages:
                ask(ranks[2], "send", peer=1, **message)
            ask(ranks[1], "wait_for_all")

    @in_each_mode
    def test_a_receive_from_any_names_the_sender(self, site, ranks):
        for count in [SMALL, LARGE]:
            tell([ranks[0], ranks[2]], "send", peer=1, count=count, tag=4)
            senders = [ask(ranks[1], "recv", peer=None, count=count, tag=4)["peer"] for _ in "ab"]
            self.assertCountEqual(senders, [0, 2])
            succeed([ranks[0], ranks[2]])

            ask(ranks[1], "recv", peer=None, count=count, tag=5, label=1, name="any")
            ask(ranks[0], "send", peer=1, count=count, tag=6, name="another tag")
            ask(ranks[2], "send", peer=1, count=count, tag=5, label=1)
            self.assertEqual(ask(ranks[1], "wait", name="any")["peer"], 2)
            ask(ranks[1], "recv", peer=0, count=count, tag=6)
            ask(ranks[0], "wait_for_all")

    @in_each_mode
    def test_a_rank_sends_to_itself(self, site, ranks):
        for count in [0, SMALL, LARGE]:
            for first, second in [("send", "recv"), ("recv", "send")]:
                ask(ranks[1], first, peer=1, count=count, name="first")
                ask(ranks[1], second, peer=1, count=count)
                ask(ranks[1], "wait", name="first")

    @in_each_mode
    def test_two_ranks_each_send_32_mib_before_they_receive(self, site, ranks):
        for a, b in [(0, 1), (1, 2)]:
            for order in ["send", "recv"]:
                ranks[a].tell(order, peer=b, count=8 << 20)
                ranks[b].tell(order, peer=a, count=8 << 20)
            succeed([ranks[a], ranks[b]] * 2)

    @in_each_mode
    def test_sends_and_collectives_do_not_wait_for_each_other(self, site, ranks):
        do(ranks[:2], "start_sum", name="sum")
        for count in [SMALL, LARGE]:
            ranks[0].tell("send", peer=1, count=count)
            ranks[1].tell("recv", peer=0, count=count)
            succeed(ranks[:2])
        self.assertFalse(ask(ranks[0], "wait_for", name="sum", ms=0)["done"])
        ask(ranks[2], "start_sum", name="sum")
        do(ranks, "wait", name="sum")

        ask(ranks[0], "send", peer=1, count=LARGE, name="early")
        ask(ranks[1], "recv", peer=2, count=LARGE, name="early")
        do(ranks, "collectives", counts=[SMALL])
        ask(ranks[1], "recv", peer=0, count=LARGE)
        ask(ranks[2], "send", peer=1, count=LARGE)
        do(ranks, "wait_for_all")

    @in_each_mode
    def test_a_late_receiver_holds_little(self, site, ranks):
        def mib():
            return sum(footprint(one.process.pid)["mib"] for one in [ranks[1], site.pod])

        counts = [15_000] * 2000 + [1 << 20] * 30  # About 120 MiB of each kind.
        do(ranks, "sum", count=4_000_000)  # So that the rings are resident already.
        before = mib()
        ask(ranks[0], "flood", peer=1, counts=counts)
        self.assertFalse(ask(ranks[0], "wait_for", name=str(len(counts) - 1), ms=1000)["done"])
        do(ranks, "sum")
        self.assertLess(mib() - before, 48)
        ask(ranks[1], "drain", peer=0, counts=counts)
        ask(ranks[0], "wait_for_all")

    @in_each_mode
    def test_a_timed_wait_keeps_the_request_until_it_is_done(self, site, ranks):
        ask(ranks[1], "recv", peer=0, count=SMALL, name="r")
        for ms in [0, 100]:
            answer = ask(ranks[1], "wait_for", name="r", ms=ms)
            self.assertEqual(answer["done"], 0)
            self.assertGreaterEqual(answer["seconds"], ms / 1000)
        ranks[1].tell("wait_for", name="r", ms=10_000 * PATIENCE)
        ask(ranks[0], "send", peer=1, count=SMALL)
        self.assertEqual(ranks[1].answer()["done"], 1)


class FailuresTest(DeploymentTest):
    def assert_fails(self, rank, status, words):
        """Takes the answer that the rank owes."""
        error = rank.answer().get("error", "no error")
        for word in words:
            self.assertRegex(error, rf"\b{word}\b")
        self.assertEqual(ask(rank, "last_status")["status"], status, error)

    def assert_all_mismatch(self, ranks, words):
        """Then they join anew."""
        tell(ranks, "sum")
        for rank in ranks:
            self.assert_fails(rank, MISMATCH, words)
        do(ranks, "leave")
        self.assertTrue(all(answer["intact"] for answer in do(ranks, "guards")))
        do(ranks, "join")

    @in_each_mode
    def test_a_pair_that_disagrees_is_named_with_both_counts(self, site, ranks):
        for sent, received, dtype in [
            (SMALL, SMALL - 10, "float32"),
            (LARGE, SMALL, "float32"),
            (SMALL, LARGE, "float32"),
            (LARGE, 0, "float32"),
            (SMALL, SMALL, "int32"),
        ]:
            words = ["rank 0", "rank 2", sent, received, dtype, "float32"]
            ask(ranks[0], "send", peer=2, count=sent, name=str(words))
            ranks[2].tell("recv", peer=0, count=received, dtype=dtype)
            self.assert_fails(ranks[2], MISMATCH, words)
            self.assert_all_mismatch(ranks, words)

    @in_each_mode
    def test_an_alltoallv_that_disagrees_names_the_pair_and_both_counts(self, site, ranks):
        for sent, received in [(SMALL, SMALL - 10), (LARGE, SMALL), (SMALL, 0), (0, LARGE)]:
            ranks[0].tell("alltoallv", sent=[7, 7, sent], received=[7] * 3)
            ranks[1].tell("alltoallv", sent=[7] * 3, received=[7] * 3)
            ranks[2].tell("alltoallv", sent=[7] * 3, received=[received, 7, 7])
            words = ["rank 0", "rank 2", sent, received]
            self.assert_fails(ranks[2], MISMATCH, words)
            for rank in ranks[:2]:
                rank.answer()  # Its own parts may have been done by then.
            self.assert_all_mismatch(ranks, words)

        for rank, dtype in zip(ranks, ["float32", "float32", "int32"], strict=True):
            rank.tell("alltoallv", sent=[7] * 3, received=[7] * 3, dtype=dtype)
        for rank in ranks:
            self.assert_fails(rank, MISMATCH, ["float32", "int32"])

    @in_each_mode
    def test_a_peer_that_leaves_without_its_side_is_named(self, site, ranks):
        for order in ["recv", "send"]:
            ask(ranks[1], order, peer=2, count=LARGE, name=order)
            ask(ranks[2], "leave")
            ranks[1].tell("wait", name=order)
            self.assert_fails(ranks[1], PEER, ["rank 2"])
            do(ranks[:2], "leave")
            do(ranks, "join")

    @in_each_mode
    def test_why_names_the_rank_that_never_posted_its_side(self, site, ranks):
        for waiting, late, posted, missing in [(1, 2, "recv", "send"), (1, 0, "send", "recv")]:
            ask(ranks[waiting], posted, peer=late, count=LARGE, name="early")
            ranks[waiting].tell("wait", name="early")
            site.verdict("late", [late])
            self.assertIn(f"rank {late} (pod pod-{late}", site.ctl("why", JOB).stdout)
            ranks[late].tell(missing, peer=waiting, count=LARGE)
            succeed([ranks[waiting], ranks[late]])
        site.verdict("healthy", [])

    @in_each_mode
    def test_a_receive_that_is_only_posted_ahead_accuses_nobody(self, site, ranks):
        ask(ranks[0], "recv", peer=1, count=SMALL, name="ahead")
        ranks[0].tell("recv", peer=2, count=SMALL)
        site.verdict("late", [2])
        ranks[2].tell("send", peer=0, count=SMALL)
        succeed([ranks[0], ranks[2]])
        site.verdict("healthy", [])


class ExchangeTest(DeploymentTest):
    def start(self, env):
        site = self.deploy()
        site.coordinator.kill()
        return site, start_callers(site, [{"WEFT_COORDINATOR": "", "WEFT_JOB": "", **env}] * 3)

    def test_ranks_meet_with_no_coordinator(self):
        for lanes in ["auto", "fabric"]:
            site, ranks = self.start({"WEFT_LANES": lanes})
            for answer in do(ranks, "join_through", folder=str(site.folder)):
                self.assertEqual(answer["contexts"], [42])
            do(ranks, "collectives", counts=[SMALL])
            do(ranks, "leave")

    def test_a_failed_exchange_fails_the_join(self):
        site, ranks = self.start({})
        ranks[0].tell("join_through", folder=str(site.folder), fail=True)
        self.assertIn("exchange", ranks[0].answer()["error"])
