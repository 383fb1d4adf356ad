"""The backend, under the oldest and the newest PyTorch. No rank has a service unless it says so."""

import os
import re
from pathlib import Path

from tools.lab.process import PATIENCE, eventually, tell
from tools.lab.python_job import CASES, NO_SERVICES
from tools.release import pythons
from tools.release.pythons import NEWEST, OLDEST, installed, wheel
from tools.release.tarball import scratch

# The first attempt loses a rank, and leaves its keys in torchrun's store.
_RESTARTED = """
import os, torch, torch.distributed as dist
dist.init_process_group("weft")
group, attempt = dist.new_group(), os.environ["TORCHELASTIC_RESTART_COUNT"]
if attempt == "0" and dist.get_rank() == 1:
    os._exit(1)
dist.all_reduce(total := torch.ones(1), group=group)
os.write(1, f"attempt {attempt} has {total.item()}\\n".encode())
"""
_FORKED_RANKS = """
import multiprocessing, sys, torch, torch.distributed as dist, weft
def rank(number):
    dist.init_process_group("weft", f"file://{sys.argv[1]}", rank=number, world_size=2)
    dist.broadcast(data := torch.full([2**22], number), 0)
    assert data.sum() == 0
ranks = [multiprocessing.get_context("fork").Process(target=rank, args=[n]) for n in range(2)]
[own.start() for own in ranks], [own.join() for own in ranks]
sys.exit(any(own.exitcode for own in ranks))
"""


@pythons.with_cases("collectives", "faults", "training")
class OldestPyTorchTest(pythons.CasesTest):
    environment = OLDEST
    env = NO_SERVICES
    first_order = "world.join"
    without = {}  # What the ranks of a job with services are not told.

    def shell(self, script, **variables):
        """On a host of its own, with no variable of Weft's."""
        own = installed(self.environment)
        env = {**own.env, "PATH": f"{own.python.parent}:{os.environ['PATH']}", **variables}
        folder = scratch()
        (folder / "dist").mkdir()
        (folder / "dist" / wheel().name).symlink_to(wheel())
        return self.site.new_host().run(["bash", "-ec", f"cd {folder}\n{script}"], env)

    def test_the_readmes_five_lines(self):
        script = re.search(r"## Use it\n.*?```sh\n(.*?)```", Path("README.md").read_text(), re.S)[1]
        self.assertEqual(len(script.splitlines()), 5)
        site = str(scratch())
        printed = self.shell(script, PIP_TARGET=site, PYTHONPATH=site, PIP_NO_INDEX="1")
        self.assertEqual(printed.count("tensor([2., 2.])"), 2, printed)

    def test_ranks_meet_again_after_an_elastic_restart(self):
        script = 'echo "$SOURCE" >job.py; torchrun --nproc-per-node 2 --max-restarts 1 job.py'
        self.assertEqual(self.shell(script, SOURCE=_RESTARTED), "attempt 1 has 2.0\n" * 2)

    def test_ranks_of_multiprocessing_leave_cleanly_and_an_import_registers(self):
        script = 'python -c "$SOURCE" "$PWD/store"'
        self.shell(script, SOURCE=_FORKED_RANKS, TORCH_DEVICE_BACKEND_AUTOLOAD="0")

    def test_with_a_dead_rank_the_others_raise_and_can_exit(self):
        job = self.take_job()
        self.addCleanup(job.close)
        tell(job.ranks, f"{CASES}.faults.lose", victim=2)
        survivors = [job.ranks[number] for number in (0, 1, 3)]
        for rank in survivors:
            self.assertRegex(rank.answer().get("raised", ""), r"weft all_reduce: .*rank 2\b")
        tell(survivors, f"{CASES}.faults.make_a_group")
        # Rank 0 serves the store, so it leaves last.
        for rank in reversed(survivors):
            self.assertRegex(rank.answer().get("error", ""), r"make a group: .*rank 2\b")
            rank.process.stdin.close()
            self.assertEqual(rank.process.wait(PATIENCE), 0, rank.log())

    def test_with_services_it_gains_reducers_metrics_and_verdicts(self):
        sidecar = self.site.sidecar()
        self.site.add_reducers(3)
        job = self.new_job(
            {"WEFT_COMPRESS": "off", "WEFT_REDUCERS": "require", **self.without}, 3, 1
        )
        self.addCleanup(job.close)
        job.run(f"{CASES}.faults.large_sum")
        self.assertGreater(self.site.bytes_to_reducers(), 2**22)
        eventually(lambda: self.site.metric(sidecar, "weft_steps_total") >= 1, "a step")
        late, others = job.ranks[2], job.ranks[:2]
        tell(others, f"{CASES}.faults.large_sum")
        self.site.verdict("late", [2])
        late.tell(f"{CASES}.faults.large_sum")
        self.assertEqual([rank.answer() for rank in job.ranks], [{}] * 3)

        job.run(f"{CASES}.faults.leave_work_behind")
        for rank in job.ranks:
            rank.process.stdin.close()
        for rank in job.ranks:
            self.assertEqual(rank.process.wait(PATIENCE), 0, rank.log())
            self.assertNotRegex(rank.log(), "Traceback|Exception ignored")


class NewestPyTorchTest(OldestPyTorchTest):
    environment = NEWEST
    without = {"WEFT_COORDINATOR": ""}
