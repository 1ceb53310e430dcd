"""A *seam* is where a tile is joined from pieces or cut into them: some bits of its elements.

Within a thread that only renames registers. Across threads a cut costs an exchange, and a join
makes several threads compute the same piece.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from tilewright.backends.cuda.layout import Linear, axis_bits, bits_of, log2, union
from tilewright.ir import Op, Value, ops

Group = dict[Value, Linear]  # the tiles that share a layout, each with a map from the first


def seam(op: Op) -> int:
    """Of a cat or an extract."""
    whole, piece = _whole_and_piece(op)
    axes = enumerate(piece.shape)
    return union(bit for axis, size in axes for bit in axis_bits(whole.shape, axis)[log2(size) :])


def from_piece(op: Op) -> Linear:
    """From the elements of the first piece to those of the whole."""
    return Linear(tuple(bits_of((_whole_and_piece(op)[0].tile.size - 1) & ~seam(op))))


def _whole_and_piece(op: Op) -> tuple[Value, Value]:
    return (op.result, op["lhs"]) if op.kind is ops.CAT else (op["source"], op.result)


class Seams:
    def __init__(self, code: Iterable[Op], group_of: Callable[[Value], Group]) -> None:
        self._group_of, self._found = group_of, dict[Value, list[int]]()
        self._meetings: dict[Value, list[Op]] = defaultdict(list)
        for op in code:
            if op.kind in (ops.CAT, ops.EXTRACT) and seam(op):
                self._meetings[_whole_and_piece(op)[0]].append(op)

    def of(self, value: Value) -> list[int]:
        """Those of its group and, in turn, of their pieces. Joins come first."""
        if self._meetings and value not in self._found:
            group, found = self._group_of(value), list[int]()
            meetings = [(op, to) for v, to in group.items() for op in self._meetings.get(v, ())]
            for op, to in sorted(meetings, key=lambda meeting: meeting[0].kind is not ops.CAT):
                inner = map(from_piece(op), self.of(_whole_and_piece(op)[1]))
                found += map(to.inverse(), [seam(op), *inner])
            found = list(dict.fromkeys(found))
            self._found.update({member: list(map(to, found)) for member, to in group.items()})
        return self._found.get(value, [])
