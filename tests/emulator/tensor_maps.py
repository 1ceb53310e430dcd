"""Tensor maps: the checks of cuTensorMapEncodeTiled, and 128 bytes that only the emulator reads."""

import struct
from functools import lru_cache
from math import prod

from tests.emulator.errors import Hazard
from tilewright.backends.cuda.driver import TENSOR_MAP_BYTES, DriverError, TensorMap

MAGIC = b"tmap"
LAYOUT = struct.Struct("<4sBBH?Q5Q4Q5H")
MAX_BOX_BYTES = 228 * 1024


def faults(tensor_map):
    shape, strides, box = tensor_map.shape, tensor_map.strides, tensor_map.box
    if not 1 <= len(shape) <= 5 or len(box) != len(shape) or len(strides) != len(shape) - 1:
        yield "it needs 1 to 5 axes, a box extent for each, and a stride for all but the first"
    if tensor_map.itemsize not in (1, 2, 4, 8):
        yield "an element has 1, 2, 4 or 8 bytes"
    if tensor_map.swizzle not in (0, 32, 64, 128):
        yield "the swizzle is 0, 32, 64 or 128 bytes"
    if tensor_map.address % 16 or not 0 < tensor_map.address < 1 << 57:
        yield "the address must be a multiple of 16, and not null"
    if not all(1 <= extent <= 1 << 32 for extent in shape):
        yield "each extent must be from 1 to 2^32"
    if not all(0 <= stride < 1 << 40 and stride % 16 == 0 for stride in strides):
        yield "each stride must be a multiple of 16, from 0 to below 2^40"
    if not all(1 <= extent <= 256 for extent in box):
        yield "each box extent must be from 1 to 256"
    if box[0] * tensor_map.itemsize % 16:
        yield "the box's width must be a multiple of 16 bytes"
    if 0 < tensor_map.swizzle < box[0] * tensor_map.itemsize:
        yield "the box must be no wider than the swizzle"
    if prod(box) * tensor_map.itemsize > MAX_BOX_BYTES:
        yield "the box must fit in shared memory"


def encode(tensor_map):
    if fault := next(faults(tensor_map), None):
        raise DriverError(f"invalid tensor map: {fault}: {tensor_map}")
    rank = len(tensor_map.shape)
    axes = [tensor_map.shape, tensor_map.strides, tensor_map.box]
    numbers = [number for values in axes for number in (*values, *[0] * (5 - rank))]
    header = MAGIC, rank, tensor_map.itemsize, tensor_map.swizzle, tensor_map.rounds
    return LAYOUT.pack(*header, tensor_map.address, *numbers).ljust(TENSOR_MAP_BYTES, b"\0")


@lru_cache(maxsize=256)
def decode(data):
    if len(data) < TENSOR_MAP_BYTES or not data.startswith(MAGIC):
        raise Hazard("there is no tensor map at this address")
    _, rank, itemsize, swizzle, rounds, address, *numbers = LAYOUT.unpack_from(data)
    shape, strides, box = numbers[:rank], numbers[5 : 4 + rank], numbers[9 : 9 + rank]
    return TensorMap(address, itemsize, tuple(shape), tuple(strides), tuple(box), swizzle, rounds)
