"""The one training loop, and its counterpart for inference."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ranwatch.progress import progress_bar

BATCH = 256


def steps_for(rows: int, epochs: int) -> int:
    """A small sample is gone over more often, since an epoch of it is only a step or two."""
    return epochs * max(rows // BATCH, 20)


def descend(
    model: nn.Module, loss: Callable[[Tensor], Tensor], rows: int, steps: int, rate: float
) -> None:
    """Adam on batches of row numbers, at a rate that falls to zero."""
    optimiser = torch.optim.Adam(model.train().parameters(), rate, fused=True)
    with progress_bar("Fitting", steps) as advance:
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps), (step + 1) / 20)
            optimiser.zero_grad()
            loss(torch.randint(rows, (BATCH,))).backward()
            optimiser.step()
            advance(1)
    model.eval()


@torch.no_grad()
def apply(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`function` over many rows, in pieces that stay in the processor's cache."""
    pieces = zip(*(tensor.split(1024) for tensor in inputs), strict=True)
    return torch.cat([function(*piece) for piece in pieces])
