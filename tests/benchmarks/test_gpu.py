"""The GPU benchmark's own logic, with `tilewright run --no-gpu` standing in for the card."""

import dataclasses
import itertools
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from benchmarks import gpu
from benchmarks.cases import SETS
from benchmarks.cases.case import config
from benchmarks.results import Results
from benchmarks.timing import Entrant, compete
from benchmarks.workers import Failure, pool, spread

ROOT = Path(__file__).parents[2]

# Tile size 3 is refused, 16 leaves part of the output unwritten, and 32 kills the process.
UNRULY_BENCHMARK = """
import dataclasses, os
from benchmarks import gpu
from benchmarks.cases.case import Workload, config
from benchmarks.cases.pointwise import Add

class Unruly(Add):
    def launches(self, tiles):
        if tiles == (32,):
            os._exit(1)
        [launch] = super().launches(tiles)
        return [dataclasses.replace(launch, grid=(1,)) if tiles == (16,) else launch]

class Unchecked(Add):
    def reference(self):
        raise MemoryError("too big")

gpu.SETS["all"] = [
    Workload("unruly", Unruly, (100,), (), [config(t) for t in (64, 3, 16, 32, 128)]),
    Workload("unchecked", Unchecked, (100,), (), [config(64)]),
    Workload("sound", Add, (100,), (), [config(64, occupancy=2)]),
]
gpu.main()
"""

forks = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark's workers need Linux")


@forks
def test_a_fault_is_reported_and_loses_no_other_result(tmp_path):
    saved = tmp_path / "results.json"
    command = [sys.executable, "-m", "tilewright", "run", "--no-gpu", "-c", UNRULY_BENCHMARK]
    command += ["--workers", "2", "--every", "--json", saved]
    environment = os.environ | {"TILEWRIGHT_BACKEND": "interpreter"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "on 2 of 3" in done.stdout, done.stdout + done.stderr

    unruly, unchecked, sound = Results.load(saved).outcomes.values()
    for compiler in ("cutile", "ours"):
        reasons = {f.config: f.reason for f in unruly.faults if f.contender == compiler}
        assert reasons.keys() == {"3", "16", "32"}
        assert reasons["3"].startswith("Tile") and reasons["16"].startswith("WrongResult")
        assert reasons["32"] == "the process crashed"
        best = unruly.timings[compiler]
        assert best.every.keys() == {"64", "128"}
        assert best.every[best.config] == min(best.every.values())
    assert list(map(str, unchecked.faults)) == ["FAULT in the whole workload: MemoryError: too big"]
    assert list(sound.timings) == ["torch", "cutile", "ours"] and not sound.faults


def test_one_lucky_heat_does_not_choose_the_configuration():
    def clock(first, later):
        return itertools.chain([first], itertools.repeat(later)).__next__

    clocks = {Entrant("torch"): clock(1, 4)}
    for name in ("cutile", "ours"):
        clocks[Entrant(name, config(32))] = clock(9, 9)
        clocks[Entrant(name, config(64))] = clock(2, 5)
        clocks[Entrant(name, config(128))] = clock(3, 3)
    best = {name: (timing.config, timing.seconds) for name, timing in compete(clocks).items()}
    assert best == {"torch": ("", 4), "cutile": ("128", 3), "ours": ("128", 3)}


@forks
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_that_hangs_is_replaced():
    with pool(1, timeout=2) as workers:
        results = dict(spread(workers, [partial(time.sleep, 100), partial(abs, -3)]))
    assert results == {0: Failure("no answer in 2 s"), 1: 3}


def run_main(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["gpu.py", *arguments])
    with pytest.raises(SystemExit) as caught:
        gpu.main()
    return caught.value.code


def test_small_checks_the_chosen_workloads(monkeypatch, capsys):
    assert run_main(monkeypatch, "--small", "--only", "add", "cumsum") == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["add", "cumsum"]
    assert all(": right on " in line for line in lines)


def test_small_goes_on_after_a_fault(monkeypatch, capsys):
    add = dataclasses.replace(SETS["core"][0], configs=[config(3), config(1024)])
    monkeypatch.setitem(SETS, "all", [add])
    assert run_main(monkeypatch, "--small", "--every") == 1
    refused, right = capsys.readouterr().out.splitlines()
    assert "[3]: FAULT" in refused and "[1024]: right" in right


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set new --only softmax", "no workload has 'softmax' in its name"),
        ("--workers 0", "--workers must be at least 1"),
        ("--small --json results.json", "--small times nothing"),
        ("--json no/such/results.json", "a folder that exists"),
    ],
)
def test_bad_options_are_refused(monkeypatch, capsys, arguments, message):
    assert run_main(monkeypatch, *arguments.split()) == 2
    assert message in capsys.readouterr().err
