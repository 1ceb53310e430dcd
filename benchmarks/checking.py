"""Whether a result is right, to within the rounding of its type."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.cases.case import Tensors

TOLERANCE = {torch.bfloat16: 1e-2, torch.float16: 5e-3, torch.float32: 2e-5, torch.float64: 1e-13}
RUN = 64  # elements; a few wrong ones would vanish in the norm of a whole tensor
RUN_SLACK = 4


class WrongResult(Exception):
    pass


def poison(outputs: Tensors) -> None:
    """So that an earlier result cannot pass for the next one."""
    for output in outputs:
        output.fill_(torch.nan if output.is_floating_point() else torch.iinfo(output.dtype).min)


def check(results: Tensors, expected: Tensors, tolerance: float | None = None) -> None:
    for index, (result, right) in enumerate(zip(results, expected, strict=True)):
        if result.shape != right.shape:
            raise WrongResult(f"output {index} is {tuple(result.shape)}, not {tuple(right.shape)}")
        if not result.is_floating_point():
            if wrong := int((result != right).sum()):
                raise WrongResult(f"output {index} has {wrong} wrong integers")
            continue
        overall, worst = relative_errors(result, right)
        limit = tolerance or TOLERANCE[result.dtype]
        if not (overall < limit and worst < RUN_SLACK * limit):  # NaN fails too
            raise WrongResult(f"output {index} is off by {overall:.2g}, and by {worst:.2g} in part")


def relative_errors(result: Tensor, right: Tensor) -> tuple[float, float]:
    """The error of the whole, and of the worst run of elements."""
    misses, sizes = _run_norms(result.to(right.dtype) - right), _run_norms(right)
    # Where terms cancel, the result is small but its rounding error is not.
    typical = sizes.square().mean().sqrt()
    worst = (misses / sizes.maximum(typical)).max()
    return float(misses.norm() / sizes.norm()), float(worst)


def _run_norms(tensor: Tensor) -> Tensor:
    runs = F.pad(tensor.flatten(), (0, -tensor.numel() % RUN)).view(-1, RUN)
    norms: Tensor = runs.norm(dim=1)
    return norms
