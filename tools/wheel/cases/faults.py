"""Cases in which a group fails, or its process is disturbed. They spare the default group."""

import os
import signal
import threading
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import weft
from tools.wheel.cases import world
from tools.wheel.cases.support import RANK, SIZE, eventually, in_a_child, interrupted, raises
from tools.wheel.cases.world import DEVICE, data, everyones, same
from weft.pytorch import Options

_BRIEF = timedelta(seconds=0.3)


def _group(**options: Any) -> Any:
    """It has made its first call, which sets a GPU up."""
    group = dist.new_group(**options)
    _sum(group)
    dist.barrier()
    return group


def _sum(group: Any, count: int = 4) -> None:
    """A GPU's error shows only once its stream has been waited for."""
    work = dist.all_reduce(found := data(RANK, count), group=group, async_op=True)
    work.wait()
    found.cpu()
    work.wait()
    same(found, everyones(count).sum(0))


def check_a_mismatch_raises_on_every_rank() -> None:
    with raises(dist.DistBackendError, "weft all_reduce: .*rank") as caught:
        _sum(_group(), 5 if RANK == 1 else 4)
    assert isinstance(caught.exception.__cause__, weft.MismatchError)


def check_a_timeout_aborts_the_group() -> None:
    group = _group()
    if RANK == 0:
        group.set_timeout(_BRIEF)
        with raises(dist.DistBackendError, "all_reduce reached its timeout of 0.3 s"):
            _sum(group)
    else:
        text = "rank 0 aborted: all_reduce reached its timeout of 0.3 s; see .* raise the timeout"
        with raises(dist.DistBackendError, text):
            dist.recv(torch.zeros(1), 0, group)


def _alone(body: Callable[[Any], object], text: str) -> None:
    """Only rank 0 runs `body`, which must abort its group."""
    group = _group()
    with raises(dist.DistBackendError, f"{'rank 0' if RANK else 'this rank'} aborted: {text}"):
        dist.recv(torch.zeros(1), 0, group) if RANK else body(group)


def check_polling_times_out() -> None:
    def poll(group: Any) -> None:
        group.set_timeout(_BRIEF)
        work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
        eventually(work.is_completed)
        work.wait()

    _alone(poll, "all_reduce reached its timeout")


def check_a_barriers_timeout_covers_earlier_calls() -> None:
    def wait(group: Any) -> None:
        dist.all_reduce(torch.ones(1), group=group, async_op=True)
        options = dist.BarrierOptions()
        options.timeout = _BRIEF
        group.barrier(options).wait()

    _alone(wait, "barrier reached its timeout of 0.3 s")


def check_destroying_a_group_finishes_its_collectives() -> None:
    group, found = _group(), [0 * data(RANK, 4) for _ in range(SIZE)]
    dist.all_gather(found, data(RANK, 4), group, async_op=True)
    dist.destroy_process_group(group)
    same(torch.stack(found), everyones(4))


def check_a_wait_may_time_out_alone() -> None:
    group = _group()
    if RANK == 0:
        work = dist.all_reduce(data(RANK, 4), group=group, async_op=True)
        with raises(dist.DistBackendError, "all_reduce: the wait timed out"):
            work.wait(_BRIEF)
        world.store().set("waited", "")
        work.wait()
    else:
        world.store().wait(["waited"])
        _sum(group)


def check_an_abort_ends_another_threads_call() -> None:
    group = _group()
    if RANK == 0:
        threading.Timer(0.3, group.abort).start()
    with raises(dist.DistBackendError, "rank 0"):
        _sum(group) if RANK == 0 else dist.recv(torch.zeros(1), 0, group)


def check_ddp_raises_from_its_future() -> None:
    group = _group()
    model = DistributedDataParallel(torch.nn.Linear(4, 4).to(DEVICE), process_group=group)
    loss = model(data(RANK, 4)).sum()
    dist.barrier()
    if RANK == 1:
        threading.Timer(0.3, group.abort).start()
        return
    with raises(RuntimeError, "weft all_reduce: .*rank 1"):
        loss.backward()
        _sum(group)


def check_monitored_barrier_names_late_ranks() -> None:
    group = _group()
    group.monitored_barrier(world.PATIENCE)
    dist.barrier()
    if RANK != 1:
        with raises(dist.DistBackendError, "rank 0" if RANK else r"ranks \[1\] did not reach"):
            group.monitored_barrier(timedelta(seconds=3))
    dist.barrier()


def check_a_subgroups_errors_give_global_ranks() -> None:
    group = dist.new_group([1, SIZE - 1])
    if RANK in (1, SIZE - 1):
        with raises(dist.DistBackendError, f"global ranks 1, {SIZE - 1}"):
            _sum(group, RANK)


def check_a_meeting_names_who_did_not_come() -> None:
    from weft.pytorch._meeting import Meeting

    for rank, text in [(0, r"ranks \[1, 2\] did not join"), (1, "rank 0 did not join")]:
        with raises(weft.TimedOutError, text):
            Meeting(dist.HashStore(), rank, 3, 0.05).exchange(b"address")


def check_what_cannot_make_a_group() -> None:
    with raises(ValueError, "cannot share a group with nccl"):
        dist.new_group(backend="cpu:weft,cuda:nccl")
    with raises(ValueError, "pass a weft.pytorch.Options"):
        dist.new_group(pg_options={})


def check_a_group_may_choose_int8() -> None:
    inputs = [torch.randn(2**20, generator=torch.Generator().manual_seed(r)) for r in range(SIZE)]
    found, exact = inputs[RANK].to(DEVICE, copy=True), torch.stack(inputs).sum(0)
    dist.all_reduce(found, group=_group(pg_options=Options(compress="int8")))
    assert 1e-4 < (found.cpu() - exact).norm() / exact.norm() < 0.02


def check_ctrl_c_ends_a_wait() -> None:
    if RANK == 0:
        work = dist.irecv(torch.zeros(1), 1)
        with interrupted():
            work.wait()
    dist.barrier()
    if RANK == 0:
        work.wait()
    elif RANK == 1:
        dist.send(torch.ones(1), 0)


def check_cleaning_up_after_ctrl_c_does_not_wait() -> None:
    group = _group()
    if RANK == 0:
        with interrupted():
            try:
                dist.all_reduce(torch.ones(1), group=group)
            finally:
                dist.destroy_process_group(group)
    else:
        with raises(dist.DistBackendError, "rank 0 aborted: it left with calls unfinished"):
            dist.recv(torch.zeros(1), 0, group)


def check_forks_and_data_loaders() -> None:
    def child() -> None:
        with raises(RuntimeError, "forked"):
            dist.all_reduce(torch.ones(1))
        dist.destroy_process_group()

    in_a_child(child)
    for batch in DataLoader(range(8), 2, num_workers=2, multiprocessing_context="fork"):
        dist.all_reduce(total := batch.to(DEVICE, copy=True), async_op=True).get_future().wait()
        same(total.cpu(), SIZE * batch)


def check_destroyed_groups_leave_nothing_behind() -> None:
    def descriptors_after(groups: int) -> int:
        for _ in range(groups):
            dist.destroy_process_group(_group())
        return len(list(Path("/proc/self/fd").iterdir()))

    before = descriptors_after(1)
    descriptors_after(6)
    eventually(lambda: descriptors_after(0) <= before)


def lose(victim: int) -> dict[str, str]:
    """One rank is killed while the others sum."""
    try:
        for step in range(10**6):
            if step == 5 and victim == RANK:
                os.kill(os.getpid(), signal.SIGKILL)
            _sum(None, 100_000)
    except dist.DistBackendError as error:
        return {"raised": str(error)}
    return {}


def make_a_group() -> None:
    dist.new_group()


def leave_work_behind() -> None:
    """For a process that then ends."""
    dist.barrier()
    dist.all_reduce(data(RANK, 2**20), async_op=True).get_future().then(lambda f: f.value()[0] + 1)
    dist.all_reduce(data(RANK, 2**20), async_op=True)


def large_sum() -> None:
    _sum(None, 2**22)
    dist.group.WORLD.step()
