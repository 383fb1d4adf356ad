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
LEARNING_RATE = 5e-4


def transformer(width: int, layers: int, gpu: torch.device) -> nn.Sequential:
    torch.manual_seed(0)
    blocks = (
        nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
        for _ in range(layers)
    )
    model = nn.Sequential(nn.Embedding(VOCABULARY, width), *blocks, nn.Linear(width, VOCABULARY))
    return model.to(gpu)


def examples(count: int, rank: int) -> Tensor:
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(VOCABULARY, (count, LENGTH), generator=generator)


def loss_on(model: nn.Module, tokens: Tensor) -> Tensor:
    targets = (tokens + 1) % VOCABULARY
    return nn.functional.cross_entropy(model(tokens).flatten(0, 1), targets.flatten())


def step(model: nn.Module, optimizer: torch.optim.Optimizer, tokens: Tensor) -> Tensor:
    loss = loss_on(model, tokens)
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
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    # Every epoch forks new workers, from a process whose connections are open.
    data = TensorDataset(examples(BATCH * STEPS_PER_EPOCH, dist.get_rank()))
    loader = DataLoader(data, BATCH, num_workers=2, multiprocessing_context="fork")
    result = []
    for _ in range(EPOCHS):
        for (tokens,) in loader:
            result.append(step(model, optimizer, tokens.to(gpu)).item())
            mark_step()
    return result


def losses_alone(size: int, gpu: torch.device) -> list[float]:
    """What `losses` should give rank 0, from one process that trains on every rank's examples."""
    model = transformer(256, 2, gpu)
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    data = torch.stack([examples(BATCH * STEPS_PER_EPOCH, rank) for rank in range(size)]).to(gpu)
    result = []
    for batches in data.split(BATCH, dim=1) * EPOCHS:
        result.append(loss_on(model, batches[0]).item())
        step(model, optimizer, batches.flatten(0, 1))
    return result


def large_ddp(gpu: torch.device) -> tuple[nn.Module, Callable[[], object]]:
    """A model with 73 MiB of gradients, and one step of it."""
    model = DistributedDataParallel(transformer(512, 6, gpu), init_sync=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    tokens = examples(BATCH, dist.get_rank()).to(gpu)
    return model, lambda: step(model, optimizer, tokens)
