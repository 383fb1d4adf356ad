"""Cases that train one model in each parallel way, on Weft and on Gloo, and compare the losses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

from tools.wheel.cases import world
from tools.wheel.cases.support import RANK, SIZE
from tools.wheel.cases.world import DEVICE

_WIDTH, _STEPS, _BATCH = 32, 12, 16
Losses = list[float]


def _model() -> Any:
    torch.manual_seed(0)
    blocks = [
        nn.Sequential(nn.Linear(_WIDTH, 4 * _WIDTH), nn.GELU(), nn.Linear(4 * _WIDTH, _WIDTH))
        for _ in range(2)
    ]
    return nn.Sequential(*blocks).to(DEVICE)


def _train(model: Any, seed: int, step: Callable[[Tensor, Tensor], Tensor] | None = None) -> Losses:
    def plain(inputs: Tensor, targets: Tensor) -> Tensor:
        (loss := mse_loss(model(inputs), targets)).backward()
        return loss

    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5, foreach=False)
    inputs = torch.randn(_BATCH, _WIDTH, generator=torch.Generator().manual_seed(seed)).to(DEVICE)
    losses = []
    for _ in range(_STEPS):
        optimizer.zero_grad()
        losses.append((step or plain)(inputs, inputs.roll(1, 1).tanh()).item())
        optimizer.step()
    return losses


def _ddp() -> Losses:
    return _train(DistributedDataParallel(_model(), bucket_cap_mb=0.01), RANK)


def _fsdp() -> Losses:
    # On a CPU, under any backend, PyTorch 2.6 lacks two no-ops and cannot gather a weight twice.
    if limited := DEVICE.type == "cpu" and torch.__version__ < "2.7":
        torch.cpu.Stream.record_event = torch.cpu.Stream.wait_event = lambda *_: None
    model, mesh = _model(), init_device_mesh(DEVICE.type, (SIZE,))
    for part in (*model, model):
        fully_shard(part, mesh=mesh, reshard_after_forward=not limited)
    return _train(model, RANK)


def _tensor_parallel() -> Losses:
    model, mesh = _model(), init_device_mesh(DEVICE.type, (SIZE,))
    for block in model:
        parallelize_module(block, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return _train(model, 0)


def _pipeline() -> Losses:
    """Each has a stage on either host. Both stages give the last one's losses."""
    group = init_device_mesh(DEVICE.type, (2, SIZE // 2)).get_group(0)
    part = _model()[index := group.rank()]
    unscaled = {} if torch.__version__ < "2.7" else {"scale_grads": False}
    stage = PipelineStage(part, index, 2, DEVICE, group=group)
    schedule = ScheduleGPipe(stage, 4, _quarter_loss, **unscaled)

    def step(inputs: Tensor, targets: Tensor) -> Tensor:
        losses: list[Tensor] = []
        schedule.step(target=targets, losses=losses) if index else schedule.step(inputs)
        loss = sum(losses, torch.zeros((), device=DEVICE)).detach()
        dist.broadcast(loss, group=group, group_src=1)
        return loss

    return _train(part, RANK % (SIZE // 2), step)


def _quarter_loss(found: Tensor, targets: Tensor) -> Tensor:
    return mse_loss(found, targets) / 4


def _uneven_ddp() -> Losses:
    """Ranks run out of data at different steps, and a parameter goes unused."""
    model = _model()
    model.register_parameter("unused", nn.Parameter(torch.ones(1, device=DEVICE)))
    model = DistributedDataParallel(model, find_unused_parameters=True)
    optimizer, inputs = torch.optim.SGD(model.parameters(), lr=0.01), world.data(RANK, _WIDTH)
    losses = [model.module(inputs).square().mean().item()]
    with model.join(divide_by_initial_world_size=False):
        for _ in range(3 + RANK):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
    return [*losses, model.module(inputs).square().mean().item()]


@contextmanager
def _on_gloo() -> Iterator[None]:
    world.join("gloo")
    yield
    world.join("weft")


def _compare(way: Callable[[], Losses], reference: Callable[[], Losses] | None = None) -> Any:
    found = way()
    with _on_gloo():
        expected = (reference or way)()
    gap = max(abs(ours - theirs) for ours, theirs in zip(found, expected, strict=True))
    assert gap <= 1e-5 and found[-1] < 0.99 * found[0], (found, expected)
    return {"note": f"loss {found[0]:.4f} to {found[-1]:.4f}, within {gap:.1e} of the reference"}


def check_ddp() -> Any:
    return _compare(_ddp)


def check_ddp_with_join() -> Any:
    return _compare(_uneven_ddp)


def check_fsdp2() -> Any:
    # Older Gloos cannot average, or scatter a GPU's sums. DDP takes the same steps.
    return _compare(_fsdp, _ddp)


def _alone_on_a_gpu(seed: int) -> Callable[[], Losses] | None:
    """Gloo cannot send CUDA tensors, so there the whole model is the reference."""
    return (lambda: _train(_model(), seed)) if DEVICE.type == "cuda" else None


def check_tensor_parallel() -> Any:
    return _compare(_tensor_parallel, _alone_on_a_gpu(0))


def check_pipeline() -> Any:
    return _compare(_pipeline, _alone_on_a_gpu(RANK % (SIZE // 2)))
