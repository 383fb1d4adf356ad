"""The admin verbs, against a running job."""

import json
import os
import shutil
import signal

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import JOB
from tools.lab.process import Service, eventually, tell

PLUGIN = "api/nccl/libnccl-net-weft.so"


class WeftctlTest(DeploymentTest):
    def setUp(self):
        self.site = self.deploy()

    def train(self):
        self.sidecar = self.site.sidecar()
        ranks = self.site.job(3)
        tell(ranks, "train", sleep=0.002)
        eventually(lambda: any(job["steps"] > 2 for job in self.site.ask("jobs")["jobs"]))
        return ranks

    def test_views_as_text_and_json(self):
        self.train()
        self.assertRegex(self.site.ctl("jobs").stdout, r"job +1 +3/3 +\d+")
        self.assertRegex(self.site.ctl("status", JOB).stdout, r"\n2 +pod-2 +node-2 +running")
        self.assertEqual(
            [entry["rank"] for entry in self.site.ask("status")["processes"]], [0, 1, 2]
        )
        top = self.site.ctl("top", "--count", "2", "--interval", "1500ms").stdout
        self.assertRegex(top, r"pod-1 +running +\d+ +[\d.]+ .s +[1-9]\d* ")
        self.assertIn("allreduce(count=1024, float32, sum)", self.site.ctl("dump").stdout)
        version = self.site.ask("version")
        self.assertEqual(version["server"]["version"], version["version"])

    def test_a_reducer_offers_the_core_speed_that_it_is_given(self):
        self.site.reducer("r0", "--core-speed", "123M")
        self.assertEqual(self.site.reducers()["r0"]["cpu_mbps"], 123)

    def test_a_trace_has_nested_slices_for_every_rank(self):
        self.train()
        path = self.site.folder / "trace.json"
        self.assertEqual(self.site.ctl("dump", "--trace", str(path)).returncode, 0)
        ends = {}
        for event in json.loads(path.read_text())["traceEvents"]:
            if event["ph"] == "X":
                self.assertGreaterEqual(event["ts"], ends.get(event["tid"], 0))
                ends[event["tid"]] = event["ts"] + event["dur"]
        self.assertEqual(len(ends), 3)
        self.assertIn("/no/such", self.site.ctl("dump", "--trace", "/no/such/file").stderr)

    def test_abort_reaches_every_rank_and_the_events(self):
        ranks = self.train()
        events = Service(*self.site.start(["tools/weftctl/weftctl", "events", "-f", "--json"]))
        self.assertEqual(self.site.ctl("abort", JOB).returncode, 2)
        self.assertEqual(self.site.ask("abort", JOB, "--reason", "new node")["reached"], [0, 1, 2])
        for rank in ranks:
            self.assertIn("new node", rank.answer()["error"])
        eventually(lambda: '"event":"abort"' in events.log())

    def test_a_sidecar_answers_when_the_coordinator_does_not(self):
        self.train()
        self.site.coordinator.signal(signal.SIGSTOP)
        fallback = self.site.ctl("status", "--timeout", "1s")
        self.assertIn("pod-2", fallback.stdout)
        self.assertIn("the coordinator does not answer", fallback.stderr)
        for sidecar in [self.site.socket, self.sidecar.address("admin")]:
            self.assertEqual(self.site.ask("--sidecar", sidecar, "why")["job"], JOB)
        self.sidecar.kill()
        failed = self.site.ctl("jobs", "--timeout", "1s")
        self.assertEqual(failed.returncode, 2)
        self.assertIn(self.site.address, failed.stderr)

    def test_an_unknown_job(self):
        self.assertEqual(self.site.ask("why", "absent")["verdict"], "unknown")
        self.assertEqual(self.site.ctl("why", "absent").returncode, 1)
        self.assertIn("weftctl jobs", self.site.ctl("status", "absent").stderr)

    def test_probe_lists_the_worst_link_first(self):
        site = self.deploy(lab=True)
        for pod, rate in [("a", None), ("b", "20M"), ("c", None)]:
            env = {"WEFT_POD": pod, "WEFT_SIDECAR": str(site.folder / pod)}
            site.sidecar(env=env, host=site.new_host(rate))
        eventually(lambda: site.metric(site.coordinator, "weft_coordinator_sidecars") == 3)
        links = site.ask("probe")["links"]
        self.assertEqual([link["error"] for link in links], [""] * 3)
        self.assertEqual((links[-1]["from"], links[-1]["to"]), ("a", "c"))
        self.assertTrue(all(link["latency_us"] > 0 < link["backward_mbps"] for link in links))

    def test_doctor_gives_a_fix_for_each_failure(self):
        well = self.site.ask("doctor", "--plugin", PLUGIN)
        self.assertTrue(well["ok"], well)
        self.assertLessEqual(
            {"fabric", "memlock", "descriptors", "cpus", "plugin"},
            {c["check"] for c in well["checks"]},
        )
        for words, env, advice in [
            ([], {"FI_PROVIDER": "nonesuch"}, "FI_PROVIDER"),
            ([], {"WEFT_IFNAME": "nonesuch"}, "WEFT_IFNAME"),
            ([], {"WEFT_LANES": "all"}, "auto, fabric"),
            ([], {"NCCL_NET_PLUGIN": "/no/plugin.so"}, "/no/plugin.so"),
            (["--nccl", PLUGIN], {}, "ncclGetVersion"),
        ]:
            sick = self.site.ctl("doctor", *words, env=env)
            self.assertEqual(sick.returncode, 1)
            self.assertRegex(sick.stdout, f"FAILED.*{advice}")
        few = self.site.run(["prlimit", "--nofile=80", "tools/weftctl/weftctl", "doctor"])
        self.assertRegex(few.stdout, "FAILED +descriptors.*ulimit -n")

    def test_doctor_reads_the_nccl_that_pytorch_loads(self):
        folder = self.site.folder / "site packages"
        folder.mkdir()
        shutil.copy("transport/testing/libcuda.so.1", folder / "libnccl.so.2")
        (folder / "torch.py").write_text(
            f"import ctypes; ctypes.CDLL('{folder}/libnccl.so.2'); print('noise', end='')"
        )
        for code, expected in [
            (22105, "FAILED +nccl +NCCL 2.21.5, .*site packages/libnccl.so.2, .*2.26 or later"),
            (22602, "ok +nccl +NCCL 2.26.2, .*v10.*NCCL_PROFILER_PLUGIN"),
            (22703, "ok +nccl +NCCL 2.27.3, .*v10.*LD_LIBRARY_PATH"),
            (23203, "ok +nccl +NCCL 2.32.3, .*v12"),
        ]:
            env = {"PYTHONPATH": str(folder), "FAKE_NCCL": str(code), "PATH": os.environ["PATH"]}
            self.assertRegex(self.site.ctl("doctor", env=env).stdout, expected)

    def test_doctor_refuses_what_cannot_run_the_kernels(self):
        for cuda, sm, expected in [
            ("13000", "75", "ok +gpus +1 of sm_75"),
            ("13010", "120", "ok +gpus +1 of sm_120 .*CUDA 13.1"),
            ("13000", "70", "FAILED +gpus .*need a GPU of sm_75"),
            ("12080", "90", "FAILED +gpus .*CUDA 12.8.*need driver 580"),
        ]:
            env = {"LD_LIBRARY_PATH": "transport/testing", "FAKE_CUDA": cuda, "FAKE_SM": sm}
            self.assertRegex(self.site.ctl("doctor", env=env).stdout, expected)
        broken = self.site.ctl("doctor", env=env | {"FAKE_CUDA_ERROR": "803"})
        self.assertRegex(broken.stdout, "FAILED +gpus .*CUDA error 803")
        no_gpu = self.site.ctl("doctor", env=env | {"FAKE_CUDA_ERROR": "100"})
        self.assertNotIn("gpus", no_gpu.stdout)

    def test_every_verb_has_examples(self):
        listing = self.site.ctl("--help").stdout
        verbs = "run jobs status top why events dump abort probe doctor version"
        for verb in verbs.split():
            self.assertIn(verb, listing)
            self.assertIn(f"weftctl {verb}", self.site.ctl(verb, "--help").stdout)
