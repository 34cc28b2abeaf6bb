"""2:4 masks for those who can retrain in PyTorch.

    masks = hone.torch.prune(model)
    ...  # train as usual: the zeros stay zero
    masks.release()
    torch.onnx.export(model, ...)

The model's classes and state_dict do not change, so checkpoints and export work while the masks are held.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from hone.errors import InvalidArgumentError

_FEWEST_CHANNELS = 16


def mask_of(weight: torch.Tensor) -> torch.Tensor:
    """True for the two largest of each four neighbours along axis 1, which is the input channels."""
    sizes = weight.detach().float().abs().movedim(1, -1)
    channels = sizes.shape[-1]
    fours = torch.nn.functional.pad(sizes, (0, -channels % 4), value=-1).unflatten(-1, (-1, 4))
    kept = torch.zeros_like(fours, dtype=torch.bool).scatter_(-1, fours.topk(2).indices, True)
    return kept.flatten(-2)[..., :channels].movedim(-1, 1)


def _eligible(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Parameter]]:
    for prefix, module in model.named_modules():
        if isinstance(module, torch.nn.MultiheadAttention):
            names = ["in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight"]
        elif isinstance(module, (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Linear)):
            names = ["weight"]
        else:
            continue
        for name, weight in module.named_parameters(prefix, recurse=False):
            if name.rpartition(".")[2] not in names or weight.shape[1] < _FEWEST_CHANNELS:
                continue
            if getattr(module, "groups", 1) == 1 or weight.shape[1] % 4 == 0:
                yield name, weight


class Masks(Mapping):  # type: ignore[type-arg]
    """Masks by parameter name. They are applied at once, to each gradient and after each optimiser's step."""

    def __init__(self, model: torch.nn.Module, masks: Mapping[str, torch.Tensor]) -> None:
        self._masks = dict(masks)
        self._weights = {name: model.get_parameter(name) for name in masks}
        self.apply()
        # An optimiser's momentum from before the pruning would move a weight whose gradient is zero.
        self._hooks = [register_optimizer_step_post_hook(lambda *_: self.apply())]
        for name, weight in self._weights.items():
            if weight.requires_grad:
                self._hooks.append(weight.register_hook(partial(self._masked, name)))

    def _masked(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        self._masks[name] = self._masks[name].to(tensor.device)
        return tensor.masked_fill(~self._masks[name], 0)

    def apply(self) -> None:
        """Zeroes the masked weights. Call it after changing them by other means, such as load_state_dict."""
        with torch.no_grad():
            for name, weight in self._weights.items():
                weight.copy_(self._masked(name, weight))

    def release(self) -> None:
        """Stops holding the masks. The weights keep their zeros."""
        for hook in self._hooks:
            hook.remove()

    def __getitem__(self, name: str) -> torch.Tensor:
        return self._masks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._masks)

    def __len__(self) -> int:
        return len(self._masks)

    def __enter__(self) -> Masks:
        return self

    def __exit__(self, *_: Any) -> None:
        self.release()


def prune(model: torch.nn.Module, spare: str | Iterable[str] = ()) -> Masks:
    """Makes 2:4, by magnitude, the layers that a sparse kernel could take, and holds them so.

    Only Conv1d, Conv2d, Linear and MultiheadAttention count. Transposed and 3-D convolutions stay dense.
    `spare` has shell patterns for the parameters to leave dense, such as "head.*". Weights that are 2:4
    already get the masks that they had, so this also resumes from a checkpoint.
    """
    weights = dict(_eligible(model))
    spared: set[str] = set()
    for pattern in [spare] if isinstance(spare, str) else spare:
        names = {name for name in weights if fnmatchcase(name, pattern)}
        if not names:
            raise InvalidArgumentError(f"no weight that could be pruned has a name like '{pattern}'")
        spared |= names
    return Masks(model, {name: mask_of(weight) for name, weight in weights.items() if name not in spared})
