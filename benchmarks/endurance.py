"""Whether a long life leaves a process as it was: `python -m benchmarks.endurance`.

It makes a million launches, and then a thousand different kernels, on the first GPU or else on the
CPU. The first fifth of each fills the bounded caches. After that, nothing may grow. It needs Linux.
"""

import argparse
import gc
import itertools
import linecache
import os
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tilewright as ct
import tilewright.triton.language as tl
from tilewright import triton
from tilewright.backends.cuda.driver import get_driver
from tilewright.backends.cuda.libcuda import LibCuda
from tilewright.backends.cuda.memory import DeviceArray
from tilewright.runtime.placement import GPU_BACKENDS, has_gpu, requested_backend

PARTS = 5
# How far each level may rise. Allocators keep some memory, and arenas are mappings.
SLACK = {
    "MB": 8,
    "objects": 500,
    "files": 0,
    "mappings": 16,
    "threads": 0,
    "GPU MB": 8,
    "card MB": 8,
}
CACHED_OBJECTS = 20_000  # the caches of launches are emptied whenever they are full

SOURCES = (
    """
import tilewright as ct

@ct.kernel
def kernel(x):
    ct.store(x, (0,), ct.load(x, (0,), ({size},)) + {number})
""",
    """
import tilewright.triton.language as tl
from tilewright import triton

@triton.jit
def kernel(x):
    at = x + tl.arange(0, {size})
    tl.store(at, tl.load(at) + {number})
""",
)


@ct.kernel
def bump(x, step):
    ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (1024,)) + step)


@ct.kernel
def bump_each(arrays):
    x = arrays[ct.bid(0)]
    ct.store(x, (0,), ct.load(x, (0,), (16,)) + 1)


@triton.jit
def bump_pointers(x, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(x + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)


def is_on_gpu() -> bool:
    return requested_backend() in GPU_BACKENDS or (not requested_backend() and has_gpu())


def zeros(size: int) -> Any:
    array = np.zeros(size, np.int32)
    return DeviceArray.from_numpy(array) if is_on_gpu() else array


def part_of(array: Any, start: int, size: int) -> Any:
    if isinstance(array, DeviceArray):
        return array.view((size,), offset=4 * start)
    return array[start : start + size]


def launches(variety: int = sys.maxsize) -> Iterator[None]:
    """In both languages, with sizes, addresses and scalars that keep changing."""
    x = zeros(1 << 18)
    for turn in (count % variety for count in itertools.count()):
        is_large = turn % 64 == 0  # enough for the CPU's threads
        size = 1 << 17 if is_large else 16 + turn * 7 % 4001
        part, grid = part_of(x, turn * 13 % 50_000, size), (ct.cdiv(size, 1024),)
        if turn % 16 == 1:
            ct.launch(None, (2,), bump_each, ([part, part_of(x, 1 << 17, 16)],))
        elif turn % 4 == 2:
            bump_pointers[grid](part, size)
        else:
            ct.launch(None, grid, bump, (part, turn))
        yield


def kernels() -> Iterator[None]:
    """Each comes from a file of its own, runs once, and is dropped."""
    with tempfile.TemporaryDirectory() as folder:
        for number in itertools.count(1):
            source = SOURCES[number % 2].format(number=number, size=16 << number % 5)
            (path := Path(folder, f"{number}.py")).write_text(source, encoding="utf-8")
            kernel, x = runpy.run_path(str(path))["kernel"], zeros(256)
            if isinstance(kernel, ct.kernel):
                ct.launch(None, (1,), kernel, (x,))
            else:
                kernel[(1,)](x)
            assert (x.numpy() if is_on_gpu() else x)[0] == number
            linecache.cache.pop(str(path), None)  # Python would keep the text for its tracebacks
            yield


def gpu_memory() -> dict[str, float]:
    """This process's. In a container the driver may know it by another number; then the card's."""

    def ask(query: str) -> list[list[str]]:
        command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
        return [
            line.split(", ") for line in subprocess.check_output(command, text=True).splitlines()
        ]

    get_driver().synchronize(0)
    for process, used in ask("--query-compute-apps=pid,used_memory"):
        if process == str(os.getpid()) and used.isdigit():
            return {"GPU MB": int(used)}
    return {"card MB": sum(int(used) for (used,) in ask("--query-gpu=memory.used"))}


def levels() -> dict[str, float]:
    on_gpu = gpu_memory() if is_on_gpu() and isinstance(get_driver(), LibCuda) else {}
    while gc.collect():
        pass
    status = Path("/proc/self/status").read_text()
    return on_gpu | {
        "MB": int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024,
        "objects": len(gc.get_objects()),
        "files": len(os.listdir("/proc/self/fd")),
        "mappings": Path("/proc/self/maps").read_text().count("\n"),
        "threads": len(os.listdir("/proc/self/task")),
    }


def growth(title: str, steps: Iterator[None], count: int) -> dict[str, float]:
    """From the end of the first part to the end of the last. It prints the levels after each."""
    readings = []
    for part in range(1, PARTS + 1):
        for _ in itertools.islice(steps, count // PARTS):
            pass
        readings.append(levels())
        shown = "".join(f"{level:12,.0f} {name}" for name, level in readings[-1].items())
        print(f"{part * (count // PARTS):9,} {title:9}{shown}", flush=True)
    return {name: readings[-1][name] - level for name, level in readings[0].items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=1_000_000)
    parser.add_argument("--kernels", type=int, default=1000)
    options = parser.parse_args()
    print("On", get_driver().describe(0).name if is_on_gpu() else "the CPU")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILEWRIGHT_CACHE_DIR"] = cache
        rises = [
            f"{rise:,.0f} {name} over the {work.__name__}"
            for work, count in ((launches, options.launches), (kernels, options.kernels))
            for name, rise in growth(work.__name__, work(), count).items()
            if rise > SLACK[name] + CACHED_OBJECTS * (name == "objects" and work is launches)
        ]
    if rises:
        raise SystemExit(f"grew by {', and '.join(rises)}")
    print("Everything stayed level.")


if __name__ == "__main__":
    main()
