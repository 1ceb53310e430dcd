"""A benchmark's results: as data, as a JSON file and as text."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean

VERSION = 1
TITLES = {"torch": "PyTorch", "cutile": "cuTile", "ours": "Tilewright"}
# Who is compared with whom. "ours-triton" is Tilewright on the kernels that Triton gets.
MATCHES = [("ours", "cutile"), ("ours", "torch"), ("ours", "triton"), ("ours-triton", "triton")]


@dataclass
class Timing:
    """A contender's best configuration."""

    config: str
    seconds: float
    every: dict[str, float]  # each right configuration's seconds: its median, or its best heat


@dataclass
class Fault:
    contender: str  # empty if the whole workload was lost
    config: str
    reason: str

    def __str__(self) -> str:
        culprit = f"{self.contender} {self.config}".strip() or "the whole workload"
        return f"FAULT in {culprit}: {self.reason}"


@dataclass
class Outcome:
    """What one workload gave."""

    work: float = 0
    unit: str = ""
    timings: dict[str, Timing] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    def ratio(self, contender: str, to: str) -> float | None:
        """Above 1, the contender is the faster."""
        if contender not in self.timings or to not in self.timings:
            return None
        return self.timings[to].seconds / self.timings[contender].seconds

    def lines(self, every: bool) -> Iterator[str]:
        for contender, timing in self.timings.items():
            ratios = ((self.ratio(contender, peer), peer) for peer in ("cutile", "torch", "triton"))
            columns = "  ".join(f"{ratio:5.2f}x {peer}" for ratio, peer in ratios if ratio)
            rate = f"{self.work / timing.seconds:7.1f} {self.unit}"
            yield f"{contender:12}{timing.seconds * 1e6:9.1f} us {rate}  {columns}  {timing.config}"
            if every and timing.config:
                yield from (f"{time * 1e6:21.1f} us  {name}" for name, time in timing.every.items())
        yield from map(str, self.faults)


@dataclass
class Results:
    device: str
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        """Whether anything of ours went wrong or unmeasured. A peer's faults do not count."""
        faults = (fault for outcome in self.outcomes.values() for fault in outcome.faults)
        return any(fault.contender in ("ours", "ours-triton", "") for fault in faults)

    def ratios(self, peer: str, ours: str = "ours") -> dict[str, float]:
        """Our speed over a peer's, on each workload that both ran."""
        ratios = {name: outcome.ratio(ours, peer) for name, outcome in self.outcomes.items()}
        return {name: ratio for name, ratio in ratios.items() if ratio is not None}

    def summary(self) -> Iterator[str]:
        for ours, peer in MATCHES:
            if ratios := self.ratios(peer, ours):
                worst = min(ratios, key=ratios.__getitem__)
                yield (
                    f"{ours} over {peer}: geometric mean {geometric_mean(ratios.values()):.3f} on "
                    f"{len(ratios)} of {len(self.outcomes)}; least {ratios[worst]:.2f} ({worst})"
                )

    def save(self, path: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)}, indent=1)
        path.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Results:
        stored = json.loads(path.read_text(encoding="utf-8"))
        if not isinstance(stored, dict) or stored.get("version") != VERSION:
            raise ValueError(f"these are not results of benchmarks/gpu.py, version {VERSION}")
        results = cls(stored["device"])
        for name, outcome in stored["outcomes"].items():
            timings = {who: Timing(**timing) for who, timing in outcome["timings"].items()}
            faults = [Fault(**fault) for fault in outcome["faults"]]
            results.outcomes[name] = Outcome(outcome["work"], outcome["unit"], timings, faults)
        return results
