"""A small transformer that predicts the next byte of Python's own sources, for real gradients."""

import sysconfig
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

_BYTES = 256
_LENGTH = 64
_HEADS = 4
_HELD_OUT = 16  # One row of text in so many is never trained on.
_WARM_UP_STEPS = 10


@cache
def _text(device: torch.device) -> tuple[Tensor, Tensor]:
    """Rows to train on, and rows to judge by."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = bytearray(b"".join(path.read_bytes() for path in files))
    rows = torch.frombuffer(text, dtype=torch.uint8).unfold(0, _LENGTH + 1, _LENGTH + 1)
    held = torch.arange(len(rows)) % _HELD_OUT == 0
    return rows[~held].to(device), rows[held].to(device)


class _Block(nn.Module):
    """Attention is spelt out, because the fused kernels' gradients are not deterministic."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, future: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        scores = (query @ key.mT * key.shape[-1] ** -0.5).masked_fill(future, -torch.inf)
        x = x + self.merge((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return x + self.feed(x)


class _Transformer(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.bytes, self.places = nn.Embedding(_BYTES, width), nn.Embedding(_LENGTH, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _BYTES))

    def forward(self, rows: Tensor) -> Tensor:
        """The loss, in nats a byte."""
        places = torch.arange(_LENGTH, device=rows.device)
        x = self.bytes(rows[:, :-1]) + self.places(places)
        for block in self.blocks:
            x = block(x, places > places[:, None])
        logits = self.head(x).float().flatten(0, 1)
        return nn.functional.cross_entropy(logits, rows[:, 1:].flatten())


class _Ensemble(nn.Module):
    """Models that share nothing but their collectives, each of which is dear on a shared GPU."""

    def __init__(self, seeds: Sequence[int], width: int, layers: int) -> None:
        super().__init__()
        self.members = nn.ModuleList()
        for seed in seeds:
            torch.manual_seed(seed)
            self.members.append(_Transformer(width, layers))

    def forward(self, batches: Tensor) -> Tensor:
        return torch.stack([member(batches[index]) for index, member in enumerate(self.members)])


class Trainer:
    """Trains a model for each seed: by "ddp" under autocast, or by "fsdp" in bfloat16.

    A seed sets the first weights and the order of the text.
    """

    def __init__(
        self, device: torch.device, kind: str, seeds: int, width: int, layers: int, batch: int
    ) -> None:
        self._device, self._autocast, self._batch = device, kind == "ddp", batch
        rank, size = dist.get_rank(), dist.get_world_size()
        self._orders = [torch.Generator().manual_seed(seed * size + rank) for seed in range(seeds)]
        self._model = self._ensemble = _Ensemble(range(seeds), width, layers).to(device)
        if kind == "ddp":
            self._model = DistributedDataParallel(self._ensemble, init_sync=False)
        else:
            mesh = init_device_mesh(device.type, (size,))
            blocks = [block for member in self._ensemble.members for block in member.blocks]
            for part in (*blocks, self._ensemble):
                fully_shard(part, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
        self._optimizer = torch.optim.Adam(self._model.parameters(), lr=0.25 / width)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda step: min(1, (step + 1) / _WARM_UP_STEPS)
        )

    def _losses(self, model: nn.Module, batches: Tensor) -> Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._autocast):
            return model(batches.long())

    def step(self) -> Tensor:
        """Each model's loss on this rank's batch."""
        rows, _ = _text(self._device)
        picks = [torch.randint(len(rows), (self._batch,), generator=g) for g in self._orders]
        losses = self._losses(self._model, rows[torch.stack(picks).to(self._device)])
        self._optimizer.zero_grad()
        losses.sum().backward()
        self._optimizer.step()
        self._schedule.step()
        return losses.detach()

    def held_out_losses(self) -> Tensor:
        """On the same rows, whatever the seed. Only for DDP."""
        _, rows = _text(self._device)
        rows = rows[:: max(1, len(rows) // (32 * self._batch))]
        with torch.no_grad():
            return self._losses(self._ensemble, rows.expand(len(self._orders), -1, -1))

    def weights(self) -> Tensor:
        """All that this rank holds, on the CPU."""
        parts = (part.detach() for part in self._ensemble.parameters())
        local = (part.to_local() if hasattr(part, "to_local") else part for part in parts)
        return torch.cat([part.flatten() for part in local]).cpu()
