"""What `./dev lab pytorch` times."""

import time
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

from tools.gpu.language import Trainer
from tools.wheel.cases import world

_WIDTH, _LAYERS, _BATCH = 256, 2, 1
_WARM_UP_STEPS = 2  # DDP rebuilds its buckets in the second.
_SMALL_CALLS = 500


def ddp_steps(backend: str, steps: int, autocast: bool) -> dict[str, Any]:
    world.join(backend)
    trainer = Trainer(world.DEVICE, "ddp", 1, _WIDTH, _LAYERS, _BATCH)
    trainer._autocast = autocast
    seconds = []
    for _ in range(_WARM_UP_STEPS + steps):
        dist.barrier()
        start = time.perf_counter()
        loss = trainer.step().item()
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds[_WARM_UP_STEPS:], "loss": loss}


@cache
def _group(backend: str) -> Any:
    return dist.new_group(backend=backend)


def small_sums(backend: str) -> dict[str, float]:
    """The seconds for one, of 8 bytes."""
    group, tensor = _group(backend), torch.zeros(2)
    dist.barrier(group)
    start = time.perf_counter()
    for _ in range(_SMALL_CALLS):
        dist.all_reduce(tensor, group=group)
    return {"seconds": (time.perf_counter() - start) / _SMALL_CALLS}
