"""A small transformer that learns to count, under DDP or FSDP."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

VOCABULARY = 256
LENGTH = 32
BATCH = 16
EPOCHS = 2
STEPS_PER_EPOCH = 10


def transformer(width: int, layers: int, gpu: torch.device) -> nn.Sequential:
    torch.manual_seed(0)
    blocks = (
        nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
        for _ in range(layers)
    )
    model = nn.Sequential(nn.Embedding(VOCABULARY, width), *blocks, nn.Linear(width, VOCABULARY))
    return model.to(gpu)


def examples(count: int) -> Tensor:
    generator = torch.Generator().manual_seed(dist.get_rank())
    return torch.randint(VOCABULARY, (count, LENGTH), generator=generator)


def step(model: nn.Module, optimizer: torch.optim.Optimizer, tokens: Tensor) -> Tensor:
    targets = (tokens + 1) % VOCABULARY
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), targets.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def losses(kind: str, gpu: torch.device, mark_step: Callable[[], None]) -> list[float]:
    model: nn.Module = transformer(256, 2, gpu)
    if kind == "ddp":
        model = DistributedDataParallel(model)
    else:
        for part in (*model.children(), model):
            fully_shard(part)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-4)
    # Every epoch forks new workers, from a process whose connections are open.
    data = TensorDataset(examples(BATCH * STEPS_PER_EPOCH))
    loader = DataLoader(data, BATCH, num_workers=2, multiprocessing_context="fork")
    result = []
    for _ in range(EPOCHS):
        for (tokens,) in loader:
            result.append(step(model, optimizer, tokens.to(gpu)).item())
            mark_step()
    return result


def large_ddp(gpu: torch.device) -> tuple[nn.Module, Callable[[], object]]:
    """A model with 73 MiB of gradients, and one step of it."""
    model = DistributedDataParallel(transformer(512, 6, gpu), init_sync=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    tokens = examples(BATCH).to(gpu)
    return model, lambda: step(model, optimizer, tokens)
