"""Time the same kernels under Tilewright, cuTile and Triton, beside PyTorch, on one GPU.

    python benchmarks/gpu.py [--set new|core|all|operands] [--only TEXT ...] [--every] [--json FILE]
    python benchmarks/gpu.py --small [--every]

Each compiler gets its best of the same few configurations, and every configuration is checked
against float32 or float64 before it is timed. A time is the median over rounds of CUDA graph
replays, and covers all of a workload's kernels. The exit status is 1 if any configuration of ours
is refused or wrong.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from benchmarks import compilers, timing
from benchmarks.cases import SETS
from benchmarks.cases.case import Workload
from benchmarks.checking import check, poison
from benchmarks.compilers import configs_for
from benchmarks.results import Fault, Outcome, Results
from benchmarks.timing import Entrant
from benchmarks.workers import Failure, Worker, pool, spread

MOST_WORKERS = 16


def entrants_of(workload: Workload) -> list[Entrant]:
    present = filter(compilers.installed, compilers.PACKAGES)
    entrants = [Entrant(c, config) for c in present for config in configs_for(c, workload)]
    return [Entrant("torch"), *entrants]


def try_all(
    workloads: list[Workload], workers: list[Worker]
) -> dict[Workload, dict[Entrant, Failure]]:
    """Try every entrant on its own, and give each workload's failures."""
    trials = [(workload, entrant) for workload in workloads for entrant in entrants_of(workload)]
    failures: dict[Workload, dict[Entrant, Failure]] = {workload: {} for workload in workloads}
    for index, failure in spread(workers, (partial(timing.try_out, *trial) for trial in trials)):
        if failure:
            workload, entrant = trials[index]
            failures[workload][entrant] = failure
    return failures


def measure(workloads: list[Workload], workers: list[Worker]) -> Iterator[tuple[str, Outcome]]:
    """Each workload has a worker. They get ready side by side, then have the GPU one at a time."""
    began = time.monotonic()
    failures = try_all(workloads, workers)
    print(f"compiled and tried everything in {time.monotonic() - began:.0f} s", flush=True)
    for first in range(0, len(workloads), len(workers)):
        batch = list(zip(workloads[first:], workers, strict=False))
        for workload, worker in batch:
            sound = [e for e in entrants_of(workload) if e not in failures[workload]]
            worker.send(partial(timing.prepare, workload, sound))
        setbacks = [worker.receive() for _, worker in batch]
        for (workload, worker), setback in zip(batch, setbacks, strict=True):
            outcome = setback or worker.call(timing.run_prepared)
            if isinstance(outcome, Failure):
                outcome = Outcome(faults=[Fault("", "", outcome.reason)])
            outcome.faults += [e.fault(failure) for e, failure in failures[workload].items()]
            yield workload.name, outcome


def compare(workloads: list[Workload], options: argparse.Namespace) -> bool:
    with pool(options.workers, options.timeout) as workers:
        # All ask, so that all start the driver at once.
        device = dict(spread(workers, [timing.device_name] * len(workers)))[0]
        if isinstance(device, Failure):
            sys.exit(f"PyTorch finds no GPU, so only --small can run ({device.reason})")
        print(device if compilers.installed("cutile") else f"{device}, without cuTile", flush=True)
        results = Results(device)
        for name, outcome in measure(workloads, workers):
            print(name, *outcome.lines(options.every), sep="\n  ", flush=True)
            results.outcomes[name] = outcome
            if options.json:
                results.save(options.json)
    print(*results.summary(), sep="\n")
    return not results.failed


def check_small(workloads: list[Workload], every: bool) -> bool:
    """In this one process and with no graphs, as compute-sanitizer likes it."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    all_right = True
    for workload in workloads:
        case = workload.build(device, small=True)
        expected = case.reference()
        for config in workload.configs if every else workload.configs[:1]:
            poison(case.outputs)
            try:
                check(compilers.bind("ours", case, config, device)(), expected, case.tolerance)
                verdict = f"right on {device}"
            except Exception as error:
                all_right, verdict = False, f"FAULT {Failure.of(error).reason}"
            print(f"{workload.name} [{config}]: {verdict}", flush=True)
    return all_right


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--set", choices=SETS, default="all", help="which workloads (default: all)")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="those with a TEXT in their name")
    add("--every", action="store_true", help="show each configuration; with --small, check each")
    add("--json", type=Path, metavar="FILE", help="save the results, after each workload")
    add("--small", action="store_true", help="only check ours at small sizes; needs no GPU")
    add(
        "--workers",
        type=int,
        default=min(os.cpu_count() or 1, MOST_WORKERS),
        help="processes, each of which may take 4 GB of the GPU's memory (default: %(default)s)",
    )
    add("--timeout", type=float, default=60, help="seconds for any one step (default: 60)")
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    offered = SETS[options.set]
    for text in options.only:
        if not any(text in workload.name for workload in offered):
            names = "".join(f"\n  {workload.name}" for workload in offered)
            parser.error(f"no workload has {text!r} in its name; there are:{names}")
    if options.workers < 1 or not 0 < options.timeout <= 86400:
        parser.error("--workers must be at least 1, and --timeout from 0 to a day")
    if options.json and options.small:
        parser.error("--small times nothing, so it has nothing for --json")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json needs a file in a folder that exists, not {options.json}")
    chosen = [w for w in offered if any(text in w.name for text in options.only)]
    all_right = check_small(chosen, options.every) if options.small else compare(chosen, options)
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()
