"""What a worker process does on the GPU: try one entrant, or check and time all of a workload's."""

from __future__ import annotations

import functools
import itertools
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from benchmarks import compilers
from benchmarks.cases.case import Case, Config, Workload
from benchmarks.checking import WrongResult, check, poison
from benchmarks.compilers import Run
from benchmarks.results import Fault, Outcome, Timing
from benchmarks.workers import Failure

HEATS = 2
FINALISTS = 2  # of each contender
ROUNDS = 7
RUNS_IN_A_GRAPH = 10
SLOW_SECONDS = 5e-3  # a run that takes longer is timed well enough alone


@dataclass(frozen=True)
class Entrant:
    """A compiler with one configuration, or PyTorch with none."""

    contender: str
    config: Config | None = None

    @property
    def label(self) -> str:
        return str(self.config or "")

    def bind(self, case: Case) -> Run:
        if self.config is None:
            return case.library
        return compilers.bind(self.contender, case, self.config, "cuda")

    def fault(self, failure: Failure) -> Fault:
        return Fault(self.contender, self.label, failure.reason)


class Replay:
    """Runs in a CUDA graph, so that the host's time to launch them does not count."""

    def __init__(self, run: Run, count: int) -> None:
        self._run, self._count = run, count  # `run` holds the scratch memory that the graph uses
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
            for _ in range(count - 1):
                run()
            self.results = run()

    def seconds(self) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._graph.replay()  # keeps the card busy while the timed replay is queued
        start.record()
        self._graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3 / self._count


class Race:
    """A workload's entrants. Other processes may use the GPU while it is made, but not run."""

    def __init__(self, case: Case, entrants: list[Entrant]) -> None:
        self.case, self.expected = case, case.reference()
        self.outcome = Outcome(case.work, case.unit)
        self.runs: dict[Entrant, Run] = {}
        for entrant in entrants:
            run = entrant.bind(case)
            poison(case.outputs)
            try:
                check(run(), self.expected, case.tolerance)
                self.runs[entrant] = run
            except WrongResult as error:
                self.outcome.faults.append(entrant.fault(Failure.of(error)))

    def run(self) -> Outcome:
        clocks = {entrant: replay.seconds for entrant, replay in self._capture().items()}
        self.outcome.timings.update(compete(clocks))
        return self.outcome

    def _capture(self) -> dict[Entrant, Replay]:
        """Each graph is checked too: a launch that escaped its capture would seem very fast."""
        replays = {}
        for entrant, run in self.runs.items():
            replay = Replay(run, 1 if _wall_seconds(run) > SLOW_SECONDS else RUNS_IN_A_GRAPH)
            poison(replay.results)
            replay.seconds()
            try:
                check(replay.results, self.expected, self.case.tolerance)
                replays[entrant] = replay
            except WrongResult as error:
                self.outcome.faults.append(entrant.fault(Failure(f"in a graph, {error}")))
        return replays


def compete(clocks: Mapping[Entrant, Callable[[], float]]) -> dict[str, Timing]:
    """Each contender's best time. They take turns, since the card's clock follows its power draw.

    A short heat can flatter a configuration, so more than one goes through to the rounds.
    """
    heats = [{entrant: clock() for entrant, clock in clocks.items()} for _ in range(HEATS)]
    seconds = {entrant: min(times[entrant] for times in heats) for entrant in clocks}
    rivals: dict[str, list[Entrant]] = {}
    for entrant in clocks:
        rivals.setdefault(entrant.contender, []).append(entrant)
    finalists = {name: sorted(rivals[name], key=seconds.__getitem__)[:FINALISTS] for name in rivals}
    turns = [e for place in itertools.zip_longest(*finalists.values()) for e in place if e]
    rounds = [{entrant: clocks[entrant]() for entrant in turns} for _ in range(ROUNDS)]
    seconds |= {entrant: statistics.median(times[entrant] for times in rounds) for entrant in turns}
    timings = {}
    for name, entrants in rivals.items():
        best = min(finalists[name], key=seconds.__getitem__)
        timings[name] = Timing(best.label, seconds[best], {e.label: seconds[e] for e in entrants})
    return timings


def _wall_seconds(run: Run) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - began


_prepared: list[Race] = []


def device_name() -> str:
    return str(torch.cuda.get_device_name())


def try_out(workload: Workload, entrant: Entrant) -> Failure | None:
    """Run once and capture once. That fills the compilers' disk caches, and finds what fails."""
    run = entrant.bind(_build(workload))
    try:
        run()
    except Exception as error:  # a refusal, after which this process is as good as before
        return Failure.of(error)
    finally:
        torch.cuda.synchronize()
    Replay(run, 1).seconds()
    return None


def prepare(workload: Workload, entrants: list[Entrant]) -> None:
    _prepared.append(Race(_build(workload), entrants))
    torch.cuda.empty_cache()


def run_prepared() -> Outcome:
    return _prepared.pop().run()


@functools.lru_cache(maxsize=1)
def _build(workload: Workload) -> Case:
    torch.cuda.empty_cache()
    torch.cuda.set_stream(_stream())
    return workload.build("cuda", small=False)


@functools.cache
def _stream() -> torch.cuda.Stream:
    """All work goes on one stream, and the default stream cannot be captured."""
    return torch.cuda.Stream()
