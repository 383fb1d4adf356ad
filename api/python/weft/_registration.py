"""Tells PyTorch the backend's name. Every `import torch` runs this, so it does nothing more."""

import sys
from typing import Any

NAME = "weft"
DEVICES = ["cpu", "cuda"]


def _create(place: Any, options: Any) -> Any:
    from weft.pytorch import _group

    # PyTorch does not pass on which backends the user named.
    config = sys._getframe(1).f_locals.get("backend_config")
    _group.refuse_mixture(getattr(config, "device_backend_map", {}))
    return _group.ProcessGroupWeft(place, options)


def register() -> None:
    import torch.distributed as dist

    if dist.is_available() and NAME not in dist.Backend.backend_list:
        dist.Backend.register_backend(NAME, _create, extended_api=True, devices=DEVICES)
