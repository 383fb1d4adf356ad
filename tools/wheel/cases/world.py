"""The default process group of a rank, and the device that cases put their tensors on."""

import os
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

from tools.wheel.cases.support import RANK, SIZE

DEVICE = torch.device(os.environ.get("CHECK_DEVICE", "cpu"))
PATIENCE = timedelta(seconds=120)


@cache
def store() -> Any:
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    return dist.TCPStore(*address, SIZE, is_master=RANK == 0, timeout=PATIENCE)


def join(backend: str = "weft") -> dict[str, str]:
    """Weft always meets under the same keys. Gloo would believe those that it left."""
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
    prefix = "" if backend == "weft" else str(store().add(f"joins/{RANK}", 1))
    bound = {}
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE)
        bound = {"device_id": DEVICE} if backend == "weft" else {}
    own = dist.PrefixStore(prefix, store())
    dist.init_process_group(
        backend, store=own, rank=RANK, world_size=SIZE, timeout=PATIENCE, **bound
    )
    return {"version": torch.__version__}


def data(rank: int, *shape: int, dtype: Any = torch.float32) -> Any:
    """Small whole numbers, whose sums and products are exact in any type."""
    generator = torch.Generator().manual_seed(rank)
    low = 0 if dtype == torch.bool else 1
    return torch.randint(low, 4, shape, generator=generator).to(dtype).to(DEVICE)


def everyones(*shape: int, dtype: Any = torch.float32) -> Any:
    return torch.stack([data(rank, *shape, dtype=dtype) for rank in range(SIZE)])


def same(found: Any, expected: Any) -> None:
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
