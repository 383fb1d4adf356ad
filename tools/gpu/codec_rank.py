"""One rank of the checks in codecs.py. As rank.py, but its orders have arguments.

With the argument "cpu" it runs over Gloo, to try a change where there is no GPU.
"""

import faulthandler
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from tools.gpu.language import Trainer


class Orders:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        # Earlier ones are kept, so that no collector frees one in the middle of a step.
        self._trainers: list[Trainer] = []

    def _wait(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize()

    def build(self, deterministic: bool = False, **shape: Any) -> dict[str, object]:
        if deterministic:
            torch.use_deterministic_algorithms(True, warn_only=True)
        self._trainers.append(Trainer(self._device, **shape))
        return {}

    def train(self, steps: int) -> dict[str, object]:
        """The time of a step, and the losses by step and seed."""
        dist.barrier()
        self._wait()
        start = time.perf_counter()
        losses = [self._trainers[-1].step() for _ in range(steps)]
        self._wait()
        seconds = (time.perf_counter() - start) / steps
        return {"seconds": seconds, "losses": torch.stack(losses).tolist()}

    def evaluate(self) -> dict[str, object]:
        return {"losses": self._trainers[-1].held_out_losses().tolist()}

    def weights(self) -> dict[str, object]:
        """A sum of their bits, which any one changed bit changes."""
        return {"digest": int(self._trainers[-1].weights().view(torch.int32).sum().item())}


def main() -> None:
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What libraries print goes to the log.
    faulthandler.register(signal.SIGUSR1)
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # Or cuBLAS is not deterministic.
    torch.set_num_threads(1)
    on_gpu = sys.argv[1] != "cpu"
    device = torch.device("cuda:0" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if on_gpu else "gloo",
        f"file://{Path(os.environ['CHECK_DIRECTORY']) / 'store'}",
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        device_id=device if on_gpu else None,
    )
    orders = Orders(device)
    for line in sys.stdin:
        order, arguments = json.loads(line)
        print(json.dumps(getattr(orders, order)(**arguments)), file=reports, flush=True)


if __name__ == "__main__":
    main()
