"""Ops that make tiles or move their elements. Most only rename registers."""

from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.emit.emitter import Emitter, computes, lowers
from tilewright.backends.cuda.emit.exchange import InShared
from tilewright.backends.cuda.emit.packing import from_words, word_shape
from tilewright.backends.cuda.emit.ptx import Fragment, Reg, address, register_width
from tilewright.backends.cuda.layout import (
    Layout,
    Linear,
    axis_bits,
    bits_of,
    combinations,
    log2,
    union,
)
from tilewright.backends.cuda.plan.reindexing import source_element
from tilewright.backends.cuda.plan.seams import from_piece, seam
from tilewright.ir import Op, Value, constant_of, ops


@lowers(ops.GET_TILE_BLOCK_ID, ops.GET_NUM_TILE_BLOCKS)
def grid(em: Emitter, op: Op) -> None:
    register = "%ctaid" if op.kind is ops.GET_TILE_BLOCK_ID else "%nctaid"
    for result, axis in zip(op.results, "xyz", strict=True):
        em.define_scalar(result, em.ptx.pure(32, "mov.u32", f"{register}.{axis}"))


@lowers(tw.WARP_NUMBER)
def warp_number(em: Emitter, op: Op) -> None:
    em.define_scalar(op.result, em.threads.hardware_warp)


@computes(ops.CONSTANT)
def constant(em: Emitter, op: Op, layout: Layout) -> Fragment:
    width, bits = register_width(op.result.tile.dtype), op["bits"]
    if isinstance(bits, int):
        return dict.fromkeys(layout.elements, em.ptx.constant(width, bits))

    def look_up(element: int) -> Reg:
        return em.threads.choose(
            layout, layout.threads.reach, lambda own: em.ptx.constant(width, bits[element | own])
        )

    return {element: look_up(element) for element in layout.elements}


@computes(ops.IOTA)
def iota(em: Emitter, op: Op, layout: Layout) -> Fragment:
    own, width = em.threads.evaluate(layout.threads), register_width(op.result.tile.dtype)
    return {e: em.ptx.resize(em.ptx.add(own, e), 32, width) for e in layout.elements}


@computes(ops.RESHAPE, ops.PERMUTE, ops.BROADCAST)
def reindex(em: Emitter, op: Op, layout: Layout) -> Fragment:
    return em.fetch_mapped(op["source"], layout, source_element(op))


@computes(ops.CAT)
def concatenate(em: Emitter, op: Op, layout: Layout) -> Fragment:
    to_half, side = source_element(op), axis_bits(op.result.shape, op["dim"])[-1]
    first, second = (em.fetch_mapped(half, layout, to_half) for half in op.operands)
    if in_second := em.threads.holding(layout, side, side):
        return {e: em.ptx.select(in_second, second[e], first[e]) for e in layout.elements}
    return {e: (second if e & side else first)[e] for e in layout.elements}


@lowers(ops.EXTRACT)
def extract(em: Emitter, op: Op) -> None:
    """Halve the tile once for each bit of the indices, keeping the half that the bit names."""
    ptx, source = em.ptx, op["source"]
    tests: dict[int, Reg] = {}
    for axis, index in enumerate(op["indices"]):
        number = ptx.resize(em.scalar(index), index.tile.dtype.bits, 32)
        known = constant_of(index)
        for place, bit in enumerate(axis_bits(source.shape, axis)[log2(op.result.shape[axis]) :]):
            if known is None:
                masked = ptx.pure(32, "and.b32", number, 1 << place)
                tests[bit] = ptx.pure(1, "setp.ne.u32", masked, 0)
            else:
                tests[bit] = ptx.constant(1, int(known) >> place)
    layout = _layout_to_cut(em, op)
    tile, left = em.fetch(source, layout), layout.size - 1
    for bit in sorted(tests, key=lambda bit: bit in layout.threads.images):
        at = (bit - 1 & left).bit_count()  # where the bit stands in what is left of the tile
        pairs, layout = em.exchange.halve(tile, source.tile.dtype, layout, 1 << at)
        tile = {e: ptx.select(tests[bit], high, low) for e, (low, high) in pairs.items()}
        left ^= bit
    em.define(op.result, tile, layout)


def _layout_to_cut(em: Emitter, op: Op) -> Layout:
    """One in which each thread has its share of every piece. All the tile's extracts share it."""
    source, wanted = op["source"], em.plan.layouts[op.result]
    held, count = em.plan.layouts[source], sum(u.kind is ops.EXTRACT for u in em.users[source])
    is_cheap = not seam(op) & held.threads.reach and count * wanted.size < held.size
    if wanted.copies or is_cheap:
        return held
    return Layout(held.size, wanted.threads.then(from_piece(op)))


@lowers(ops.FLIP)
def flip(em: Emitter, op: Op) -> None:
    """Inverting a bit of an element's position swaps two warps, two lanes or two registers."""
    layout = em.plan.layouts[op.result]
    tile, mask = em.fetch(op["source"], layout), union(axis_bits(op.result.shape, op["dim"]))
    if warps := mask & union(layout.warps):
        tile = em.exchange.through_memory(tile, op.result.tile.dtype, layout, layout, warps)
    if lanes := Linear.gathering(layout.lanes, layout.size)(mask):
        tile = {e: em.threads.shuffle(reg, "bfly", lanes) for e, reg in tile.items()}
    em.define(op.result, {e: tile[e ^ mask & layout.registers] for e in tile}, layout)


@lowers(ops.GATHER)
def gather(em: Emitter, op: Op) -> None:
    ptx, source, layout = em.ptx, op["source"], em.plan.layouts[op.result]
    axis = axis_bits(source.shape, op["dim"])
    others = [bit for bit in bits_of(source.tile.size - 1) if bit not in axis]
    to_row = Linear.dropping(union(axis_bits(op.result.shape, op["dim"])), layout.size)
    to_source = to_row.then(Linear(tuple(others)))
    own, positions = em.threads.evaluate(layout.threads.then(to_source)), {}
    for element, index in em.fetch(op["indices"], layout).items():
        wrapped = ptx.pure(32, "and.b32", index, source.shape[op["dim"]] - 1)
        row = ptx.add(own, to_source(element))
        positions[element] = ptx.pure(32, "mad.lo.s32", wrapped, axis[0], row)
    look_up = _look_up_in_memory if em.plan.layouts[source].threads.reach else _look_up_in_registers
    em.define(op.result, look_up(em, source, positions), layout)


def _look_up_in_registers(em: Emitter, source: Value, positions: Fragment) -> Fragment:
    """For a tile that every thread holds whole, and that may differ from thread to thread."""
    ptx, tile = em.ptx, em.fetch(source, em.plan.layouts[source])
    found = dict.fromkeys(positions, tile[0])
    for place, reg in tile.items():
        for element, position in positions.items():
            here = ptx.pure(1, "setp.eq.u32", position, place)
            found[element] = ptx.select(here, reg, found[element])
    return found


def _look_up_in_memory(em: Emitter, source: Value, positions: Fragment) -> Fragment:
    """The tile is written in row-major order; a large one in rounds."""
    ptx, dtype, layout = em.ptx, source.tile.dtype, em.plan.layouts[source]
    tile, size = em.fetch(source, layout), em.shared.scratch_size(layout.size * dtype.nbytes)
    within = size // dtype.nbytes - 1
    rounds, found = layout.size - 1 - within, dict[int, Reg]()
    offsets = Linear.gathering(bits_of(within), layout.size, dtype.nbytes)
    width, _, suffix = word_shape(dtype, 1)
    for part in combinations(rounds):
        with em.shared.scratch(size) as base:
            em.exchange.write(tile, layout, InShared(base, offsets, dtype), rounds, part)
            em.shared.barrier()
            for element, position in positions.items():
                place = ptx.pure(32, "and.b32", position, within) if rounds else position
                at = address(ptx.pure(32, "mad.lo.s32", place, dtype.nbytes, base))
                (reg,) = from_words(ptx, ptx.define(width, 1, f"ld.shared.{suffix}", at), dtype, 1)
                if part:
                    reg = ptx.select(
                        ptx.pure(1, "setp.ge.u32", position, part), reg, found[element]
                    )
                found[element] = reg
    return found
