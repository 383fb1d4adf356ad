"""The codecs between real processes: what crosses the link, what comes back, and what users see."""

import itertools
import math
import re
import time
from array import array

from tools.e2e.fixture import DeploymentTest
from tools.lab import samples
from tools.lab.deployment import RAW
from tools.lab.group import REDUCING_KINDS, Group
from tools.lab.process import do, eventually
from tools.lab.programs import WEFTCTL

# So slow that even on a busy machine the link is the limit, and not the CPU.
RATE = "100M"
COUNT = 3 * 30_001
LOSSLESS, INT8 = {"WEFT_COMPRESS": "lossless"}, {"WEFT_COMPRESS": "int8"}
FABRIC, REQUIRE = {"WEFT_LANES": "fabric"}, {"WEFT_REDUCERS": "require"}
ALONE = {"WEFT_REDUCERS": "off"}
# As in weft.h.
COMPRESS_OFF, COMPRESS_LOSSLESS, COMPRESS_INT8 = range(3)
ERROR_MISMATCH = 2


def inputs_of(make, ranks=3, count=COUNT):
    return [make(rank, count) for rank in range(ranks)]


class CompressionTest(DeploymentTest):
    def start(self, site, kind, hosts, env, count=COUNT):
        group = Group(site, kind, hosts, env, count)
        self.assertEqual(group.try_join(), {})
        return group

    def assert_same(self, results, expected):
        """assertEqual would take minutes to show how they differ."""
        wrong = [i for i, (a, b) in enumerate(zip(results, expected, strict=True)) if a != b]
        self.assertEqual(wrong, [], "these ranks' results differ")

    def await_top(self, site, group, inputs, pattern, **call):
        """Keeps the group busy until `weftctl top` shows this."""
        screens = []

        def shows():
            words = ["top", group.job, "--count=2", "--interval=1s"]
            top, log, _ = site.start([site.locate(WEFTCTL), *words])
            while top.poll() is None:
                group.apply(inputs, **call)
            screens.append(log.read_text())
            return re.search(pattern, screens[-1])

        eventually(shows, lambda: f"{pattern} in\n{screens[-1]}")
        self.assertRegex(screens[-1], "SHRUNK +RAW BECAUSE")

    def await_metric(self, site, sidecar, name, label):
        return eventually(lambda: site.metric(sidecar, name, label), f"{name} with {label}")


class LosslessTest(CompressionTest):
    def compare(self, kind, reducers, calls):
        """Each call is inputs, arguments for `apply`, and any results that are known."""
        site = self.deploy(lab=True)
        site.sidecar()
        fleet = [reducer.host for reducer in site.add_reducers(reducers, RATE)]
        hosts = [site.new_host(RATE) for _ in range(3)]
        use = REQUIRE if reducers else {}
        off, on = (self.start(site, kind, hosts, {**use, **mode}) for mode in (RAW, LOSSLESS))

        def run(group, inputs, call):
            """The results, and what the ranks and then the reducers sent."""
            before = {host: host.link_bytes()[0] for host in [*hosts, *fleet]}
            results = group.apply(inputs, **call)
            sides = [hosts, fleet] if fleet else [hosts]
            return results, [sum(h.link_bytes()[0] - before[h] for h in side) for side in sides]

        def check(inputs, call, known):
            seen = []

            def shrinks():
                expected, raw = run(off, inputs, call)
                self.assert_same(expected, known or expected)
                results, sent = run(on, inputs, call)
                self.assert_same(results, expected)
                seen.append((raw, sent))
                return all(new < 0.85 * old for new, old in zip(sent, raw, strict=True))

            # A sender may have to measure its link first.
            eventually(shrinks, lambda: f"fewer bytes in {call}: {seen[-5:]}")

        for call in calls:
            check(*call)

    def sums(self):
        widened = inputs_of(samples.autocast)
        # Adding -0 changes no number.
        odd = [samples.odd(0, COUNT), *[array("f", [-0.0] * COUNT).tobytes()] * 2]
        return [
            (widened, {}, [samples.exact_sum(widened)] * 3),
            (inputs_of(samples.bfloat16, count=2 * COUNT), {"dtype": "bfloat16"}, None),
            (odd, {}, None),
        ]

    def test_each_of_libwefts_collectives_sends_fewer_bytes_for_the_same_bits(self):
        odd, widened = inputs_of(samples.odd), inputs_of(samples.autocast)
        total, size = samples.exact_sum(widened), 4 * COUNT // 3
        slices = [total[start : start + size] for start in range(0, len(total), size)]
        calls = [
            (widened, {"collective": "reduce_scatter"}, slices),
            (odd, {"collective": "allgather"}, [b"".join(odd)] * 3),
            (odd, {"collective": "broadcast"}, [odd[0]] * 3),
        ]
        self.compare("libweft", 0, [*self.sums(), *calls])

    def test_so_does_collnet(self):
        self.compare("collnet", 0, self.sums())

    def test_so_do_reducers_in_both_directions(self):
        for kind in REDUCING_KINDS:
            with self.subTest(kind):
                self.compare(kind, 1, self.sums())
                self.doCleanups()

    def test_so_does_the_net_at_any_length(self):
        ragged = [data[:-1] for data in inputs_of(samples.odd)]
        calls = [
            (inputs, {}, [b"".join(inputs)] * 3)
            for inputs in (inputs_of(samples.odd), inputs_of(samples.bfloat16), ragged)
        ]
        self.compare("net", 0, calls)


class ReasonsTest(CompressionTest):
    def test_users_see_what_shrank_and_what_would_not(self):
        site = self.deploy(lab=True)
        sidecar = site.sidecar()
        hosts = [site.new_host(RATE) for _ in range(2)]
        group = self.start(site, "libweft", hosts, {})
        self.await_top(site, group, inputs_of(samples.noise, 2), "incompressible", dtype="int32")
        self.await_metric(site, sidecar, "weft_raw_bytes_total", 'reason="incompressible"')

        # The choice changes when the data does.
        shrunk = r" (1\.[1-9]|2\.\d)\dx"
        self.await_top(site, group, inputs_of(samples.autocast, 2), shrunk)
        after, before = (
            self.await_metric(site, sidecar, f"weft_codec_{side}_bytes_total", 'codec="lossless"')
            for side in ("output", "input")
        )
        self.assertGreater(before, 1.3 * after)

    def test_shared_memory_goes_raw(self):
        site = self.deploy()
        sidecar = site.sidecar()
        group = self.start(site, "libweft", [None] * 2, {})
        self.await_top(site, group, inputs_of(samples.autocast, 2), "shared.memory")
        self.await_metric(site, sidecar, "weft_raw_bytes_total", 'reason="shared_memory"')
        self.assertEqual(site.metric(sidecar, "weft_codec_input_bytes_total"), 0)

    def test_one_rank_turns_it_off_for_its_group(self):
        site = self.deploy(env=FABRIC)
        sidecar = site.sidecar()
        group = self.start(site, "libweft", [None] * 2, [LOSSLESS, RAW])
        group.sum()
        self.await_metric(site, sidecar, "weft_raw_bytes_total", 'reason="off"')
        self.assertEqual(site.metric(sidecar, "weft_codec_input_bytes_total"), 0)

    def test_a_reducer_counts_its_results(self):
        site = self.deploy(lab=True)
        reducer = site.reducer("r", "--metrics", "127.0.0.1:0", host=site.new_host(RATE))
        group = self.start(site, "libweft", [site.new_host(RATE) for _ in range(3)], REQUIRE)
        group.apply(inputs_of(samples.autocast))
        self.await_metric(site, reducer, "weft_codec_output_bytes_total", 'codec="lossless"')

    def test_the_net_sends_raw_where_its_ring_would_be_the_limit(self):
        site = self.deploy(lab=True)
        sidecar = site.sidecar()
        hosts = [site.new_host(RATE) for _ in range(2)]
        group = self.start(site, "net", hosts, {"WEFT_LINK_SPEED": "4000G"})
        inputs = inputs_of(samples.autocast, 2)

        def noticed():
            group.apply(inputs)
            time.sleep(0.3)  # Only a lane with nothing queued measures its round trip.
            return site.metric(sidecar, "weft_raw_bytes_total", 'reason="long_path"')

        eventually(noticed, "raw bytes")


class Int8Test(CompressionTest):
    def test_every_path_gives_every_rank_the_promised_bits(self):
        count = 300_001  # Two stripes, and a ragged last block.
        inputs = inputs_of(samples.bell, count=count)
        expected = samples.int8_sum(inputs)
        self.assertTrue(0.004 < samples.error(expected, samples.exact_sum(inputs)) < 0.012)
        site = self.deploy()
        site.sidecar()
        site.reducer()
        paths = [ALONE, {**FABRIC, **ALONE}, {**FABRIC, **REQUIRE}]
        cases = list(itertools.product(REDUCING_KINDS, paths))
        cases.append(("libweft", {**FABRIC, **ALONE, "WEFT_STRANDS": "2"}))
        for kind, env in cases:
            with self.subTest(kind=kind, env=env):
                group = self.start(site, kind, [None] * 3, {**INT8, **env}, count)
                self.assert_same(group.apply(inputs), [expected] * 3)
                if kind == "collnet":
                    answers = do(group.ranks, "send_area", size=4 * count)
                    self.assertEqual([answer["zero"] for answer in answers], [True] * 3)
                group.kill()

    def test_links_carry_a_quarter(self):
        site = self.deploy(lab=True)
        sidecar = site.sidecar()
        hosts = [site.new_host() for _ in range(2)]
        for kind in REDUCING_KINDS:
            group = self.start(site, kind, hosts, INT8)
            inputs = inputs_of(samples.bell, 2)
            group.apply(inputs)  # CollNet may connect only now.

            def sent(group=group, inputs=inputs):
                before = hosts[0].link_bytes()[0]
                group.apply(inputs)
                return hosts[0].link_bytes()[0] - before

            # A frame that was late is sent again.
            eventually(lambda sent=sent: sent() < 0.33 * 4 * COUNT, f"fewer bytes from {kind}")
        self.await_metric(site, sidecar, "weft_codec_output_bytes_total", 'codec="int8"')

    def test_nan_and_infinity_survive(self):
        site = self.deploy(env=FABRIC)
        values = [array("f", data) for data in inputs_of(samples.bell)]
        values[0][5], values[1][1000], values[2][-1] = math.nan, math.inf, -math.inf
        values[0][2000], values[2][2000] = math.inf, -math.inf
        for kind in REDUCING_KINDS:
            group = self.start(site, kind, [None] * 3, INT8)
            results = group.apply([part.tobytes() for part in values])
            self.assert_same(results, results[:1] * 3)
            found = enumerate(array("f", results[0]))
            special = {index: str(value) for index, value in found if not math.isfinite(value)}
            self.assertEqual(special, {5: "nan", 1000: "inf", 2000: "nan", COUNT - 1: "-inf"})

    def test_only_large_sums_are_rounded(self):
        group = self.start(self.deploy(env=FABRIC), "libweft", [None] * 3, INT8)
        large, small = inputs_of(samples.bell), inputs_of(samples.bell, count=16383)
        self.assert_same(group.apply(small), [samples.exact_sum(small)] * 3)
        self.assert_same(group.apply(large, collective="allgather"), [b"".join(large)] * 3)
        slices = b"".join(group.apply(large, collective="reduce_scatter"))
        self.assertTrue(0.003 < samples.error(slices, samples.exact_sum(large)) < 0.012)

    def test_ranks_that_disagree_get_a_mismatch_that_names_the_mode(self):
        site = self.deploy()
        for modes in ([INT8, LOSSLESS], [RAW, INT8]):
            group = Group(site, "libweft", [None] * 2, modes)
            errors = group.try_join()
            self.assertEqual(len(errors), 2, errors)
            for error in errors.values():
                self.assertIn("WEFT_COMPRESS", error)
                self.assertIn("int8", error)
            statuses = [answer["status"] for answer in do(group.ranks, "last_status")]
            self.assertEqual(statuses, [ERROR_MISMATCH] * 2)

    def test_a_config_sets_the_mode_of_one_communicator(self):
        group = Group(self.deploy(), "libweft", [None] * 2, RAW)
        modes = {"all": COMPRESS_INT8, "exact": COMPRESS_LOSSLESS, "unset": -1}
        for comm, mode in modes.items():
            do(group.ranks, "join", comm=comm, compress=mode)
        for comm, mode in {**modes, "unset": COMPRESS_OFF}.items():
            self.assertEqual(do(group.ranks, "mode", comm=comm)[1]["compress"], mode)
        inputs = inputs_of(samples.bell, 2)
        self.assert_same(group.apply(inputs), [samples.int8_sum(inputs)] * 2)
        do(group.ranks, "sum", comm="exact", count=COUNT)

        group.ranks[0].tell("join", comm="wrong", compress=7)
        self.assertIn("compress", group.ranks[0].answer()["error"])
