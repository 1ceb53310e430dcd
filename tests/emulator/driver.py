"""The emulator behind the interface of the CUDA driver."""

import contextlib
import re
import threading
import time

import numpy as np

from tests.emulator import tensor_maps
from tests.emulator.errors import Unsupported
from tests.emulator.geometry import Geometry
from tests.emulator.lanes import WARP
from tests.emulator.memory import Allocation, Heap, Multicast
from tests.emulator.parser import parse
from tests.emulator.program import Program
from tests.emulator.scheduler import run_grid
from tilewright.backends.cuda.driver import Device, DriverError

# CUDA programming guide, "Technical Specifications per Compute Capability".
SHARED_KIB = {(7, 5): 64, (8, 0): 163, (8, 7): 163, (9, 0): 227, (10, 0): 227}
OTHER_SHARED_KIB = 99
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_CLUSTER = 8
MAX_PARAM_BYTES, MAX_PARAM_BYTES_BEFORE_PTX_8_1 = 32764, 4352
MAX_ALLOCATION = 1 << 34


class EmulatedDriver:
    """A launch runs to its end at once, on any stream, and raises whatever goes wrong in it.

    `max_steps` bounds the instructions that one block may repeat in loops.
    """

    def __init__(self, devices=1, capability=(9, 0), multiprocessors=4, max_steps=10_000_000):
        self.device = Device("Emulated GPU", tuple(capability), multiprocessors)
        self.heaps, self.max_steps = [Heap() for _ in range(devices)], max_steps
        self.lock = threading.Lock()

    def heap(self, device):
        if not 0 <= device < len(self.heaps):
            raise DriverError(f"there is no device {device}")
        return self.heaps[device]

    def device_count(self):
        return len(self.heaps)

    def describe(self, device):
        self.heap(device)
        return self.device

    def device_of(self, address):
        for device, heap in enumerate(self.heaps):
            if (found := heap.find(address)) and 0 <= address - found.start < found.size:
                return device
        raise DriverError(f"{address:#x} is not in the memory of any device")

    def load(self, device, image):
        heap, kernel = self.heap(device), parse(image.ptx, image.name)
        self.check_target(kernel.target)
        check_threads(kernel.limits, image.threads)
        geometry = Geometry(image.threads, cluster_size(kernel.limits))
        addresses = {each.name: self.allocate(device, each.size) for each in kernel.globals}
        for each in kernel.globals:
            self.write(device, addresses[each.name], each.initial.ljust(each.size, b"\0"))
        program = Program(kernel, geometry, image.shared_bytes, addresses)
        check_params(program.operands, image, kernel.version)
        most = 1024 * SHARED_KIB.get(self.device.capability, OTHER_SHARED_KIB)
        if program.shared_bytes > most:
            raise DriverError(f"{program.shared_bytes} bytes of shared memory is over {most}")

        def launch(stream, grid, params):
            if len(grid) != 3 or not all(1 <= n <= m for n, m in zip(grid, MAX_GRID, strict=True)):
                raise DriverError(f"invalid grid {grid}: it must be from (1, 1, 1) to {MAX_GRID}")
            if grid[0] % geometry.blocks:
                raise DriverError(f"invalid grid {grid} for clusters of {geometry.blocks}")
            if len(params) != image.param_bytes:
                raise DriverError(f"got {len(params)} bytes of parameters for {image.param_bytes}")
            with self.lock:
                run_grid(program, heap, tuple(grid), bytes(params), self.max_steps)

        return launch

    def check_target(self, target):
        if not (found := re.fullmatch(r"sm_(\d+)(\d)([af]?)", target)):
            raise Unsupported(f"unknown .target {target}")
        needed, actual = (int(found[1]), int(found[2])), self.device.capability
        if needed > actual or (found[3] and needed != actual):
            raise DriverError(f"PTX for {target} does not run on capability {actual}")

    def relaxed(self, device):
        return contextlib.nullcontext()

    def usage(self, device, image):
        """PTX has no register allocation, so this is the most that a thread could be given."""
        return min(255, 65536 // image.threads), 0

    def encode(self, tensor_map):
        return tensor_maps.encode(tensor_map)

    def allocate(self, device, size):
        if not 0 < size <= MAX_ALLOCATION:
            raise DriverError(f"cannot allocate {size} bytes")
        allocation = Allocation(device, size)
        self.heap(device).allocations[allocation.slot] = allocation
        return allocation.start

    def multicast(self, addresses, size):
        """Bind `size` bytes of each device's memory to one address, which all of them can use."""
        bound = Multicast([self.span(self.device_of(start), start, size) for start in addresses])
        for heap in self.heaps:
            heap.allocations[bound.slot] = bound
        return bound.start

    def free(self, device, address):
        heap = self.heap(device)
        if not (found := heap.find(address)) or found.start != address:
            raise DriverError(f"{address:#x} is not an allocation of device {device}")
        del heap.allocations[found.slot]

    def span(self, device, address, size):
        found = self.heap(device).find(address)
        if not found or not 0 <= address - found.start <= found.size - size:
            raise DriverError(f"{size} bytes at {address:#x} are not within one allocation")
        return found.data[address - found.start :][:size]

    def write(self, device, address, data):
        if len(data):
            self.span(device, address, len(data))[:] = np.frombuffer(data, np.uint8)

    def read(self, device, address, size):
        return self.span(device, address, size).tobytes() if size else b""

    def copy(self, device, target, source, size, stream):
        self.write(device, target, self.read(device, source, size))

    def synchronize(self, device):
        self.heap(device)

    def event(self, device, timed=False):
        return Event()

    def stream_id(self, device, stream):
        return stream

    def version(self):
        return 12, 0


class Event:
    """All work is done by the time that it is recorded."""

    def record(self, stream):
        self.seconds = time.perf_counter()

    def is_done(self):
        return True

    def hold_back(self, stream):
        pass

    def microseconds_since(self, start):
        return 1e6 * (self.seconds - start.seconds)


def check_threads(limits, threads):
    if not 0 < threads <= limits.get("maxntid", 1024) or threads != limits.get("reqntid", threads):
        raise DriverError(f"{threads} threads do not suit a kernel with the limits {limits}")
    if threads % WARP:
        raise Unsupported("a block must be made of whole warps")


def cluster_size(limits):
    """A launch gives no size of its own, so an explicit cluster must have one in the PTX."""
    blocks = limits.get("reqnctapercluster", int("explicitcluster" not in limits))
    if not 1 <= blocks <= MAX_CLUSTER:
        raise DriverError(f"a cluster needs .reqnctapercluster, from 1 to {MAX_CLUSTER}")
    return blocks


def check_params(operands, image, version):
    offsets, size = tuple(operands.params.values()), operands.param_bytes
    if size > (MAX_PARAM_BYTES if version >= (8, 1) else MAX_PARAM_BYTES_BEFORE_PTX_8_1):
        raise DriverError(f"{size} bytes of parameters are too many for PTX {version}")
    if offsets != tuple(image.param_offsets) or not size <= image.param_bytes <= MAX_PARAM_BYTES:
        raise DriverError(
            f"the PTX has {size} bytes of parameters at {offsets}, "
            f"but the image says {image.param_bytes} at {image.param_offsets}"
        )
