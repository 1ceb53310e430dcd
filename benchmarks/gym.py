"""`tilewright bench`, with a column for the same kernels under cuTile. It needs a GPU.

    python -m benchmarks.gym [FUNCTION ...] [--json FILE]

The gym's tiles were chosen for us, so cuTile also gets smaller ones and occupancy hints, and keeps
its best. A function whose kernels cuTile refuses is left out of its mean.
"""

from __future__ import annotations

import argparse
import functools
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cuda.tile
import torch
from rich.console import Console

import tilewright
from benchmarks.compilers import load
from tilewright.cli.bench.cases import Run, Suite
from tilewright.cli.bench.measuring import OURS, best_suite, chosen, measure
from tilewright.cli.bench.report import Report
from tilewright.gym.launchers import products

CUTILE = "cuTile"
MOST_COMPILE_SECONDS = 40
WAYS = [(products.ON_HOPPER, None), *((products.ON_A_GPU, each) for each in (None, 2, 4))]


@functools.cache
def twin_of(kernel: tilewright.kernel, occupancy: int | None) -> Any:
    twin = getattr(load("cutile", kernel.__module__), kernel.__name__)
    return twin.replace_hints(occupancy=occupancy) if occupancy else twin


def under_cutile(run: Run, tiles: dict[int, list[products.Tiles]], occupancy: int | None) -> Run:
    def launch(stream: None, grid: Any, kernel: tilewright.kernel, args: Any) -> None:
        cuda.tile.launch(torch.cuda.current_stream(), grid, twin_of(kernel, occupancy), args)

    def theirs() -> Any:
        with patch.object(tilewright, "launch", launch), patch.object(products, "ON_HOPPER", tiles):
            return run()

    return theirs


def best_under_cutile(suite: Suite, name: str, run: Run) -> dict[str, Run]:
    """Nothing, if it refuses every way."""
    seconds, reason = {}, ""
    for theirs in (under_cutile(run, *way) for way in WAYS):
        try:
            with cuda.tile.compiler_timeout(MOST_COMPILE_SECONDS):
                theirs()
        except Exception as error:  # it refuses in many ways
            reason = str(error).strip().partition("\n")[0]
        else:
            seconds[theirs] = suite.timer(theirs)()
    if not seconds:
        print(f"{CUTILE} refuses {name}: {reason}", flush=True)
    return {CUTILE: min(seconds, key=seconds.get)} if seconds else {}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("functions", nargs="*")
    parser.add_argument("--json", type=Path, help="saved after each case")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; `tilewright bench` runs on a CPU")
    suite = best_suite()
    report = Report(suite.device, [suite.library, CUTILE])
    for name in chosen(suite, options.functions):
        case = suite.cases[name]()
        row = measure(suite, name, case, best_under_cutile(suite, name, case.ours))
        report.rows.append(row)
        times = ", ".join(f"{who} {1e6 * seconds:.0f} us" for who, seconds in row.seconds.items())
        print(f"{name}: {times}", flush=True)
        if options.json:
            options.json.write_text(report.json(), encoding="utf-8")
    Console(width=120).print(report.table())
    return int(any(OURS in row.wrong for row in report.rows))


if __name__ == "__main__":
    sys.exit(main())
