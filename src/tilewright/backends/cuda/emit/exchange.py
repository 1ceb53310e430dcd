"""Moving a tile between registers and shared memory, and from any layout to any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilewright.backends.cuda.emit.packing import (
    from_words,
    note_bytes,
    operand,
    to_words,
    word_shape,
)
from tilewright.backends.cuda.emit.ptx import Fragment, Ptx, Reg, address, vector
from tilewright.backends.cuda.emit.shared import SharedMemory
from tilewright.backends.cuda.emit.threads import Threads
from tilewright.backends.cuda.layout import (
    Layout,
    Linear,
    bits_of,
    combinations,
    log2,
    span,
    union,
)
from tilewright.backends.cuda.swizzle import VECTOR, Matrices, exchange_offsets, find_matrices
from tilewright.backends.cuda.targets import Target
from tilewright.ir.types import ElementType

_FEW_SHUFFLES = 8


@dataclass(frozen=True)
class InShared:
    """A tile in shared memory: element e is at base + offsets(e ^ flipped)."""

    base: Reg
    offsets: Linear
    dtype: ElementType
    flipped: int = 0  # only bits that tell warps apart


@dataclass
class Exchange:
    ptx: Ptx
    threads: Threads
    shared: SharedMemory
    target: Target

    def convert(self, tile: Fragment, dtype: ElementType, source: Layout, to: Layout) -> Fragment:
        """The same tile in another layout: by registers if it can, else shuffles, else memory."""
        if source == to:
            return tile
        picked = to.threads.reach & source.registers  # bits that each thread must select by
        if _stays(source.threads.images, to.threads.images):
            return {
                element: self.threads.choose(to, picked, _lookup(tile, element))
                for element in to.elements
            }
        shuffles = len(to.elements) << picked.bit_count()
        if _stays(source.warps, to.warps):
            if picked.bit_count() == 1 and source.threads.reach & to.registers:
                return self._trade(tile, dtype, source, to)
            if picked == 0 or shuffles <= _FEW_SHUFFLES:
                return self._shuffle(tile, source, to, picked)
        return self.through_memory(tile, dtype, source, to)

    def halve(
        self, tile: Fragment, dtype: ElementType, layout: Layout, bit: int
    ) -> tuple[dict[int, tuple[Reg, Reg]], Layout]:
        """A tile half the size, of the pairs of elements that differ only in `bit`."""
        gathered, drop = layout.gathered(bit), Linear.dropping(bit, layout.size)
        tile = self.convert(tile, dtype, layout, gathered)
        pairs = {drop(e): (tile[e], tile[e | bit]) for e in gathered.elements if not e & bit}
        return pairs, gathered.mapped(drop)

    def _shuffle(self, tile: Fragment, source: Layout, to: Layout, picked: int) -> Fragment:
        lane_of = Linear.gathering(source.lanes, source.size)
        lanes = self.threads.evaluate(to.threads.then(lane_of))

        def fetch(element: int) -> Reg:
            lane = self.ptx.add(lanes, lane_of(element))
            own = element & source.registers
            return self.threads.choose(
                to, picked, lambda bits: self.threads.shuffle(tile[own | bits], "idx", lane)
            )

        return {element: fetch(element) for element in to.elements}

    def _trade(self, tile: Fragment, dtype: ElementType, source: Layout, to: Layout) -> Fragment:
        """One bit goes from registers to lanes, and another comes back, at a shuffle for a word.

        Of each pair of words, lanes first send the one in which the two bits agree, then the other.
        """
        ptx, threads = self.ptx, self.threads
        picked = to.threads.reach & source.registers
        gained = bits_of(source.threads.reach & to.registers)[0]
        packed = bits_of(source.registers & to.registers)[: log2(max(1, 4 // dtype.nbytes))]
        lane_of = Linear.gathering(source.lanes, source.size)
        agreeing = Linear(tuple(bit ^ gained * (bit == picked) for bit in to.threads.images))
        lanes, together = threads.evaluate(agreeing.then(lane_of)), span(packed)

        def crossed(layout: Layout, bit: int, pair: Sequence[Reg]) -> list[Reg]:
            has_bit = threads.holding(layout, bit, bit)
            assert has_bit, "lanes differ in both bits"
            return [ptx.select(has_bit, *pair[::-1]), ptx.select(has_bit, *pair)]

        result: Fragment = {}
        for first in combinations(to.registers & ~union([gained, *packed])):
            own = first & source.registers
            pair = [
                to_words(ptx, [tile[own | bit | e] for e in together], dtype)[0]
                for bit in (0, picked)
            ]
            received = [
                threads.shuffle(word, "idx", ptx.pure(32, "xor.b32", lanes, lane_of(first | bit)))
                for word, bit in zip(crossed(source, gained, pair), (0, gained), strict=True)
            ]
            for word, bit in zip(crossed(to, picked, received), (0, gained), strict=True):
                regs = from_words(ptx, [word], dtype, len(together))
                note_bytes(ptx, [word], regs)
                result.update(zip((first | bit | e for e in together), regs, strict=True))
        return result

    def through_memory(
        self, tile: Fragment, dtype: ElementType, source: Layout, to: Layout, flipped: int = 0
    ) -> Fragment:
        """Reads only the copy that each element's owner has. A large tile goes in rounds.

        Element e of the result is element e ^ flipped of the tile.
        """
        nbytes = source.size * dtype.nbytes
        size = self.shared.scratch_size(nbytes)
        both = source.registers & to.registers
        ranked = sorted(bits_of(source.size - 1), key=lambda bit: (bit & both > 0, bit))
        rounds = union(ranked[::-1][: log2(nbytes // size)])
        offsets = exchange_offsets(source, to, (source.size - 1) & ~rounds, dtype.nbytes)
        result: Fragment = {}
        for part in combinations(rounds):
            with self.shared.scratch(size) as base:
                self.write(tile, source, InShared(base, offsets, dtype), rounds, part)
                self.shared.barrier()
                place = InShared(base, offsets, dtype, flipped)
                wanted = self.threads.holding(to, rounds, part ^ flipped)
                for element, reg in self.read(to, place, rounds, part).items():
                    earlier = result.get(element)
                    result[element] = (
                        self.ptx.select(wanted, reg, earlier) if wanted and earlier else reg
                    )
        return result

    def write(
        self, tile: Fragment, layout: Layout, place: InShared, mask: int = 0, part: int = 0
    ) -> None:
        """Store the elements that have `part` under `mask`."""
        ptx, dtype, free = self.ptx, place.dtype, layout.registers & ~mask
        guard = ptx.both(self.threads.owning(layout), self.threads.holding(layout, mask, part))
        part &= layout.registers
        together = _vector_bits(place, free)
        by_warps = all(lane & ~mask for lane in layout.lanes)  # so lanes agree on the guard
        if by_warps and self.target.stmatrix and (matrices := _better(layout, place, free, ())):
            for first in combinations(free & ~union(matrices.bits)):
                words = to_words(ptx, [tile[part | first | e] for e in span(matrices.bits)], dtype)
                at = self.address(place, matrices.rows, first)
                ptx.emit(f"stmatrix.{matrices.suffix}", at, vector(words), guard=guard)
            return
        suffix = word_shape(dtype, 1 << len(together))[2]
        for first in combinations(free & ~union(together)):
            words = to_words(ptx, [tile[part | first | e] for e in span(together)], dtype)
            at = self.address(place, layout.threads, first)
            ptx.emit(f"st.shared.{suffix}", at, operand(words), guard=guard)

    def read(
        self,
        layout: Layout,
        place: InShared,
        mask: int = 0,
        part: int = 0,
        order: Sequence[int] = (),
    ) -> Fragment:
        """Load the registers that have `part` under `mask`, adjacent by the bits of `order`."""
        free, dtype = layout.registers & ~mask, place.dtype
        if matrices := _better(layout, place, free, order):
            together, threads = span(matrices.bits), matrices.rows
            width, count, opcode = (
                32,
                len(together) * dtype.nbytes // 4,
                f"ldmatrix.{matrices.suffix}",
            )
        else:
            together, threads = span(_vector_bits(place, free)), layout.threads
            width, count, suffix = word_shape(dtype, len(together))
            opcode = f"ld.shared.{suffix}"
        tile: Fragment = {}
        part &= layout.registers
        for first in combinations(free & ~together[-1]):
            at = self.address(place, threads, part | first)
            words = self.ptx.define(width, count, opcode, at, braces=matrices is not None)
            regs = from_words(self.ptx, words, dtype, len(together))
            note_bytes(self.ptx, words, regs)
            tile.update((part | first | e, reg) for e, reg in zip(together, regs, strict=True))
        return tile

    def address(self, place: InShared, threads: Linear, element: int) -> str:
        """Only the bits that threads also touch need an XOR; the rest go into the instruction."""
        spread, offset = threads.then(place.offsets), place.offsets(element ^ place.flipped)
        own = self.threads.evaluate(spread)
        if offset & spread.reach:
            own = self.ptx.pure(32, "xor.b32", own, offset & spread.reach)
        return address(self.ptx.add(place.base, own), offset & ~spread.reach)


def _better(layout: Layout, place: InShared, free: int, order: Sequence[int]) -> Matrices | None:
    """Matrix instructions, if they can move more at a time than plain ones."""
    matrices = find_matrices(layout, place.offsets, place.dtype.nbytes, free, order)
    return matrices if matrices and len(matrices.bits) > len(_vector_bits(place, free)) else None


def _stays(source: tuple[int, ...], to: tuple[int, ...]) -> bool:
    """Whether no element has to cross these thread bits."""
    return all(old in (0, new) for old, new in zip(source, to, strict=True))


def _lookup(tile: Fragment, element: int) -> Callable[[int], Reg]:
    return lambda bits: tile[element | bits]


def _vector_bits(place: InShared, free: int) -> list[int]:
    """The register bits whose elements lie side by side, in the same order in every thread."""
    images, bits = place.offsets.images, list[int]()
    for offset in bits_of(VECTOR - place.dtype.nbytes):
        touching = [1 << bit for bit, image in enumerate(images) if image & offset]
        if len(touching) != 1 or not touching[0] & free or place.offsets(touching[0]) != offset:
            break
        bits.append(touching[0])
    return bits
