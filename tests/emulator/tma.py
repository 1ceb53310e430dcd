"""The tensor memory accelerator: boxes copied between global and shared memory.

A box moves in chunks of 16 bytes, and lies in shared memory in order, first axis fastest. A swizzle
then XORs bits 7 and up of each chunk's *address* into bits 4 and up. With 128 bytes:

    row 0    0 1 2 3 4 5 6 7
    row 1    1 0 3 2 5 4 7 6
    row 2    2 3 0 1 6 7 4 5    and so on, repeating after 8 rows
"""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from tests.emulator import tensor_maps
from tests.emulator.errors import Hazard, Unsupported
from tests.emulator.geometry import RANK_SHIFT, in_block
from tests.emulator.mbarriers import find_mbarrier
from tests.emulator.memory import PARAM_WINDOW, measure
from tests.emulator.operands import expect, literal
from tests.emulator.ordering import BULK_READS, BULK_WRITES, Access
from tilewright.backends.cuda.driver import TENSOR_MAP_BYTES

CHUNK = 16


def swizzled(addresses, swizzle):
    return addresses ^ (addresses >> 7 & swizzle // CHUNK - 1) << 4 if swizzle else addresses


@dataclass
class BulkStores:
    """One thread's stores."""

    last: Access | None = None  # its read of shared memory
    tick: int = 0
    groups: list = field(default_factory=list)  # the tick up to which each commit reaches


def read_map(block, address):
    if address % 64:
        raise Hazard(f"misaligned tensor map at {address:#x}: it needs 64 bytes")
    if 0 <= address - PARAM_WINDOW < len(block.params):
        data = block.params[address - PARAM_WINDOW :]
    else:
        region = block.memory["global"].region(address)
        region.check_bounds(address, address + TENSOR_MAP_BYTES)
        data = region.data[address - region.start :]
    return tensor_maps.decode(data[:TENSOR_MAP_BYTES].tobytes())


@lru_cache(maxsize=64)
def chunk_positions(box, itemsize):
    """Where each chunk starts within the box: one row for each axis, the first in bytes."""
    positions = np.indices([*box[:0:-1], box[0] * itemsize // CHUNK]).reshape(len(box), -1)[::-1]
    positions[0] *= CHUNK
    return positions


class Box:
    """The chunks of one copy: their addresses at both ends, and their bytes within the tensor."""

    def __init__(self, tensor_map, corner, start):
        self.corner, size, swizzle = corner, tensor_map.itemsize, tensor_map.swizzle
        self.rounds = tensor_map.rounds
        if len(corner) != len(tensor_map.shape):
            raise Hazard(f"{len(corner)} coordinates for a map of {len(tensor_map.shape)} axes")
        if start % 128:
            raise Hazard(f"misaligned shared address {start:#x}: TMA needs 128 bytes")
        if corner[0] * size % CHUNK:
            raise Hazard(f"misaligned box: coordinate {corner[0]} is not a multiple of 16 bytes")
        if swizzle > tensor_map.box[0] * size:
            raise Unsupported("the layout of a box narrower than its swizzle is not known")
        corner = np.array([corner[0] * size, *corner[1:]])[:, None]
        limits = np.array([tensor_map.shape[0] * size, *tensor_map.shape[1:]])[:, None]
        positions = chunk_positions(tensor_map.box, size) + corner
        self.inside = ((positions >= 0) & (positions < limits)).all(axis=0)
        positions = positions[:, self.inside]
        self.valid_bytes = np.minimum(limits[0] - positions[0], CHUNK)
        self.touched = None if self.inside.all() else tensor_map.address
        self.in_global = tensor_map.address + np.array([1, *tensor_map.strides]) @ positions
        self.in_shared = swizzled(start + CHUNK * np.arange(len(self.inside)), swizzle)


def asynchronous(block, instruction, issuer, addresses, agent, known):
    agents = np.array([[agent]])
    return Access(instruction, issuer, addresses, CHUNK, agents, block.clocks.tick(), known)


def to_tf32(chunks):
    bits = np.ascontiguousarray(chunks).view(np.uint32)
    nearest = (bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000
    return np.where(np.isnan(bits.view(np.float32)), 0x7FFFE000, nearest).view(np.uint8)


def load_box(block, instruction, issuer, box, signal):
    """Measured on an H200: for what lies outside, the map's own address must be mapped."""
    if box.touched is not None:
        block.memory["global"].region(box.touched).check_bounds(box.touched, box.touched + 1)
    mbarrier, known = (
        find_mbarrier(block, instruction, issuer, signal),
        block.clocks.release(issuer),
    )
    data = np.zeros((len(box.inside), CHUNK), np.uint8)
    if len(box.in_global):
        access = asynchronous(block, instruction, issuer, box.in_global, mbarrier.agent, known)
        measure(access, "global")
        region = block.memory["global"].region(access.low)
        region.check_bounds(access.low, int((box.in_global + box.valid_bytes).max()))
        chunks = region.load(access)
        if box.valid_bytes.min() < CHUNK:
            chunks *= np.arange(CHUNK) < box.valid_bytes[:, None]
        data[box.inside] = to_tf32(chunks) if box.rounds else chunks
    access = asynchronous(block, instruction, issuer, box.in_shared, mbarrier.agent, known)
    block.memory["shared"].write(access, data)
    mbarrier.complete_load(access, data.size)


def store_box(block, instruction, issuer, box):
    """Measured on an H100: a chunk that starts inside the tensor is stored whole."""
    thread, known = int(issuer.threads[0]), block.clocks.release(issuer)
    reader, writer = (kind * issuer.count + thread for kind in (BULK_READS, BULK_WRITES))
    shared, stores = block.memory["shared"], block.bulk_stores.setdefault(thread, BulkStores())
    stores.last = asynchronous(block, instruction, issuer, box.in_shared, reader, known)
    data, undefined = shared.read(stores.last)
    if len(box.in_global):
        access = asynchronous(block, instruction, issuer, box.in_global, writer, known)
        undefined = None if undefined is None else undefined[box.inside]
        origin = shared.describe_undefined(instruction)
        block.memory["global"].write(access, data[box.inside], undefined, origin)
    stores.tick = block.clocks.now


def copy(instruction, modifiers, operands):
    action = modifiers.need("tensor", "commit_group", "wait_group")
    if action != "tensor":
        return (commit if action == "commit_group" else wait)(instruction, modifiers, operands)
    axes = int(modifiers.need("1d", "2d", "3d", "4d", "5d")[0])
    modifiers.take("tile")
    space = modifiers.need("global", "shared::cluster", "shared::cta")
    if space == "global":
        return store(instruction, modifiers, operands, axes)
    return load(instruction, modifiers, operands, axes, space)


def box_reader(operands, tensor, axes):
    """A function of (block, one lane, shared address) that gives that lane's box."""
    maps = operands.address(tensor, "global")
    coordinates = [operands.source(x, 32) for x in expect(tensor.coordinates or (), axes)]

    def read(block, issuer, start):
        registers, thread = block.registers, issuer.threads[0]
        values = [registers.defined(x, issuer, "a coordinate").view(np.int32) for x in coordinates]
        tensor_map = read_map(block, int(maps(registers, issuer)[0]))
        return Box(tensor_map, [int(x[thread]) for x in values], start)

    return read


def each_lane(block, lanes):
    return (block.lanes(1 << thread) for thread in lanes.threads.tolist())


def load(instruction, modifiers, operands, axes, space):
    modifiers.need("global"), modifiers.need("mbarrier::complete_tx::bytes")
    multicast = space == "shared::cluster" and modifiers.take("multicast::cluster")
    buffer, tensor, signal, *mask = expect(instruction.operands, 4 if multicast else 3)
    places = [operands.address(x, space.removesuffix("::cta")) for x in (buffer, signal)]
    read_box, mask = box_reader(operands, tensor, axes), [operands.source(x, 16) for x in mask]

    def run(block, lanes):
        for issuer in each_lane(block, lanes):
            start, mbarrier = (int(place(block.registers, issuer)[0]) for place in places)
            if start >> RANK_SHIFT != mbarrier >> RANK_SHIFT:
                raise Hazard("a TMA load and its mbarrier must be in the same block")
            ranks = 1 << (start >> RANK_SHIFT)
            if multicast and not (ranks := block.registers.uniform(mask[0], issuer, "a mask")):
                raise Hazard("a multicast to no block")
            for rank in range(ranks.bit_length()):
                if ranks >> rank & 1:
                    box = read_box(block, issuer, in_block(start, rank))
                    load_box(block, instruction, issuer, box, in_block(mbarrier, rank))

    return run


def store(instruction, modifiers, operands, axes):
    modifiers.need("shared::cta"), modifiers.need("bulk_group")
    tensor, buffer = expect(instruction.operands, 2)
    read_box, starts = box_reader(operands, tensor, axes), operands.address(buffer, "shared")

    def run(block, lanes):
        for issuer in each_lane(block, lanes):
            box = read_box(block, issuer, int(starts(block.registers, issuer)[0]))
            if min(box.corner) < 0:
                raise Hazard(f"out of bounds: a TMA store cannot start at {box.corner}")
            store_box(block, instruction, issuer, box)

    return run


def commit(instruction, modifiers, operands):
    expect(instruction.operands, 0)

    def run(block, lanes):
        for thread, stores in block.bulk_stores.items():
            if lanes.mask[thread]:
                stores.groups.append(stores.tick)

    return run


def wait(instruction, modifiers, operands):
    kinds = [BULK_READS] if modifiers.take("read") else [BULK_READS, BULK_WRITES]
    pending = literal(expect(instruction.operands, 1)[0], range(64))

    def run(block, lanes):
        own = block.clocks.own
        for thread, stores in block.bulk_stores.items():
            if lanes.mask[thread] and len(stores.groups) > pending:
                own[kinds, thread] = np.maximum(own[kinds, thread], stores.groups[-1 - pending])

    return run


def check_exit(block, lanes):
    for thread, stores in block.bulk_stores.items():
        if lanes.mask[thread] and block.clocks.own[BULK_READS, thread] < stores.tick:
            raise Hazard(
                f"thread {thread} exits while its bulk store may still read shared memory; "
                f"it needs commit_group and wait_group.read\n"
                f"  the store is at {stores.last.instruction}"
            )


def prefetch(instruction, modifiers, operands):
    modifiers.need("tensormap")
    window = PARAM_WINDOW if modifiers.take("param") else 0
    addresses = operands.address(expect(instruction.operands, 1)[0], "global")

    def run(block, lanes):
        for address in set(addresses(block.registers, lanes).tolist()):
            read_map(block, window + address)

    return run


DECODERS = {"prefetch": prefetch}
