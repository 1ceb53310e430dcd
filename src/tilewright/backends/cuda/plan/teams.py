"""The ways to fill a multiprocessor with a kernel's blocks, and how good each is likely to be."""

from __future__ import annotations

from dataclasses import dataclass

from tilewright.backends.cuda.targets import WARPGROUP, Target

LOADER_REGISTERS = (40, 24)  # what a loader gets if the others can spare it, and the least
_MOST_BESIDE_A_LOADER = 240

# The share of the time for which tensor cores are busy, by the warpgroups that compute on a
# multiprocessor. The figures are rough, from timings on an H100; only their order matters.
_BUSY_ACCUMULATING = (0.90, 0.97, 0.97, 0.97)
_BUSY_TAKING_TURNS = (0.45, 0.60, 0.68, 0.72)
_BUSY_ROTATED = (0.55, 0.75, 0.76, 0.76)
_LOADER_GAIN = 0.02


@dataclass(frozen=True)
class Team:
    target: Target
    threads: int  # that compute, in one block
    blocks: int  # on a multiprocessor
    loader: bool = False  # whether one more warpgroup issues the loads
    rotated: bool = False

    @property
    def launched(self) -> int:
        """The threads of a block."""
        return self.threads + WARPGROUP * self.loader

    @property
    def first_registers(self) -> int:
        """What every thread starts with. One `wgmma` must fit in these."""
        return self.target.register_cap(self.launched, self.blocks)

    def registers(self, of_loader: int = LOADER_REGISTERS[-1]) -> int:
        """What a thread that computes may have."""
        if not self.loader:
            return self.first_registers
        pool = self.first_registers * self.launched - of_loader * WARPGROUP
        return max(self.first_registers, min(_MOST_BESIDE_A_LOADER, pool // self.threads // 8 * 8))

    def promise(self, *, accumulating: bool, copying: bool) -> tuple[float, int, bool]:
        """Greater is better. Of two teams that are as busy, more blocks hide more latency.

        While threads that compute are also `copying` tiles, rotation gains nothing, and a loader
        only breaks a tie.
        """
        turns = _BUSY_ROTATED if self.rotated and not copying else _BUSY_TAKING_TURNS
        busy = _BUSY_ACCUMULATING if accumulating else turns
        groups = min(len(busy), -(-self.threads * self.blocks // WARPGROUP))
        gain = _LOADER_GAIN * (self.loader and not copying)
        return busy[groups - 1] + gain, self.blocks, self.loader
