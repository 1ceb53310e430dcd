"""The real CUDA driver. It must be for CUDA 12 or later, and no toolkit is needed.

Every call leaves the calling thread's current context as it found it.
"""

from __future__ import annotations

import ctypes
import struct
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_float, c_int, c_uint, c_uint64, c_void_p

from tilewright.backends import Grid
from tilewright.backends.cuda import cuda_api as cu
from tilewright.backends.cuda.driver import (
    TENSOR_MAP_BYTES,
    Device,
    DriverError,
    Event,
    Image,
    Launch,
    PoorFit,
    TensorMap,
)

ALIGNMENT = 128  # of a CUtensorMap; this also keeps a buffer within its own cache lines
LOG_BYTES = 1 << 14
HARMLESS_SPILL_BYTES = 48  # for a thread
SERIALISED = "instructions are serialized"  # in the assembler's log, which also names the kernel

# A CUlaunchConfig: grid, block and shared bytes, the stream, and a list of attributes.
LAUNCH_CONFIG = f"=3I20sQ{ALIGNMENT - 40}s"
# A CUlaunchAttribute, whose value is a union of 64 bytes.
DEPENDENT_LAUNCH = ctypes.create_string_buffer(
    struct.pack("=i4xi60x", cu.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 1)
)

RETIRED_MODULES = 50  # are unloaded together


class LibCuda:
    """The `Driver` that talks to a GPU."""

    def __init__(self, library: str = cu.LIBRARY) -> None:
        self._api = cu.Api(library)
        self._devices: dict[int, Device] = {}
        self._retired: dict[int, list[int]] = {}  # each device's modules that nothing can launch

    def version(self) -> tuple[int, int]:
        return self._api.version()

    def device_count(self) -> int:
        return self._api.get(c_int, "cuDeviceGetCount")

    def describe(self, device: int) -> Device:
        if device not in self._devices:
            self._devices[device] = self._query(device)
        return self._devices[device]

    def _query(self, device: int) -> Device:
        handle = self._api.get(c_int, "cuDeviceGet", device)
        name = ctypes.create_string_buffer(256)
        self._api.call("cuDeviceGetName", name, len(name), handle)
        major, minor, multiprocessors, l2_bytes = (
            self._api.get(c_int, "cuDeviceGetAttribute", attribute, handle)
            for attribute in (
                cu.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                cu.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                cu.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                cu.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
            )
        )
        return Device(
            name.value.decode(errors="replace"), (major, minor), multiprocessors, l2_bytes
        )

    def device_of(self, address: int) -> int:
        ordinal, query = c_int(), self._api.function("cuPointerGetAttribute")
        arguments = (byref(ordinal), cu.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
        if query(*arguments):  # every launch may ask, so look for a context only on failure
            with self._api.in_any_context():
                if status := query(*arguments):
                    raise self._api.error(f"finding the GPU that holds {address:#x}", status)
        return ordinal.value

    @contextmanager
    def relaxed(self, device: int) -> Iterator[None]:
        with self._api.in_context(device), self._api.capture_relaxed():
            yield

    def load(self, device: int, image: Image) -> Launch:
        with self.relaxed(device):
            module, notes = self._assemble(image)
            function = self._api.get(c_void_p, "cuModuleGetFunction", module, image.name.encode())
            if image.strict and (SERIALISED in notes or self._spills(function)):
                self._api.call("cuModuleUnload", module)
                raise PoorFit(notes)
            if image.shared_bytes:
                limit = cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                allow = self._api.function("cuFuncSetAttribute")
                if status := allow(function, limit, image.shared_bytes):
                    action = f"giving {image.name} {image.shared_bytes} bytes of shared memory"
                    raise self._api.error(action, status)
        return self._launcher(device, image, module, function)

    def usage(self, device: int, image: Image) -> tuple[int, int]:
        with self.relaxed(device):
            module, _ = self._assemble(image)
            function = self._api.get(c_void_p, "cuModuleGetFunction", module, image.name.encode())
            registers = self._attribute(function, cu.CU_FUNC_ATTRIBUTE_NUM_REGS)
            spilled = self._attribute(function, cu.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
            self._api.call("cuModuleUnload", module)
        return registers, spilled

    def encode(self, tensor_map: TensorMap) -> bytes:
        rank = len(tensor_map.shape)
        encoded = _aligned_buffer(TENSOR_MAP_BYTES)
        with self._api.in_any_context():
            status = self._api.function("cuTensorMapEncodeTiled")(
                encoded,
                cu.DATA_TYPES[tensor_map.itemsize, tensor_map.rounds],
                rank,
                tensor_map.address,
                (c_uint64 * rank)(*tensor_map.shape),
                (c_uint64 * rank)(*tensor_map.strides),  # one spare, so that it is never empty
                (c_uint * rank)(*tensor_map.box),
                (c_uint * rank)(*[1] * rank),
                cu.CU_TENSOR_MAP_INTERLEAVE_NONE,
                cu.SWIZZLE_OF_BYTES[tensor_map.swizzle],
                cu.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                cu.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        if status:
            raise self._api.error(f"encoding {tensor_map}", status)
        return encoded.raw

    def allocate(self, device: int, size: int) -> int:
        with self.relaxed(device):
            return self._api.get(c_uint64, "cuMemAlloc_v2", max(size, 1))

    def free(self, device: int, address: int) -> None:
        with self.relaxed(device):
            self._api.call("cuMemFree_v2", address)

    def write(self, device: int, address: int, data: bytes) -> None:
        with self.relaxed(device):
            self._api.call("cuMemcpyHtoD_v2", address, data, len(data))
            # The copy returns once the data is staged, and other streams do not wait for the rest.
            self._api.call("cuStreamSynchronize", None)

    def read(self, device: int, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        with self._api.in_context(device):
            self._api.call("cuMemcpyDtoH_v2", data, address, size)
        return data.raw

    def copy(self, device: int, target: int, source: int, size: int, stream: int) -> None:
        with self._api.in_context(device):
            self._api.call("cuMemcpyDtoDAsync_v2", target, source, size, stream)

    def synchronize(self, device: int) -> None:
        with self._api.in_context(device):
            self._api.call("cuCtxSynchronize")

    def event(self, device: int, timed: bool = False) -> Event:
        return _Event(self._api, device, timed)

    def stream_id(self, device: int, stream: int) -> int | None:
        capture, identity = c_int(), c_uint64()
        with self._api.in_context(device):
            self._api.call("cuStreamIsCapturing", stream, byref(capture))
            if capture.value:
                return None
            self._api.call("cuStreamGetId", stream, byref(identity))
        return identity.value

    def _assemble(self, image: Image) -> tuple[int, str]:
        """The module, and what the assembler remarked on."""
        if image.cubin:
            return self._api.get(c_void_p, "cuModuleLoadData", image.cubin), ""
        module = c_void_p()
        log, notes = (ctypes.create_string_buffer(LOG_BYTES) for _ in range(2))
        settings = {
            cu.CU_JIT_ERROR_LOG_BUFFER: ctypes.addressof(log),
            cu.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: LOG_BYTES,
            cu.CU_JIT_INFO_LOG_BUFFER: ctypes.addressof(notes),
            cu.CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES: LOG_BYTES,
            cu.CU_JIT_LOG_VERBOSE: 1,
            cu.CU_JIT_GENERATE_LINE_INFO: 1,
        }
        count = len(settings)
        options, values = (c_int * count)(*settings), (c_void_p * count)(*settings.values())
        load = self._api.function("cuModuleLoadDataEx")
        if status := load(byref(module), image.ptx.encode(), count, options, values):
            error = self._api.error(f"assembling {image.name}", status)
            raise DriverError(f"{error}\n{log.value.decode(errors='replace')}".rstrip())
        return module.value or 0, notes.value.decode(errors="replace")

    def _attribute(self, function: int, attribute: int) -> int:
        return self._api.get(c_int, "cuFuncGetAttribute", attribute, function)

    def _spills(self, function: int) -> bool:
        local = self._attribute(function, cu.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
        return local > HARMLESS_SPILL_BYTES

    def _launcher(self, device: int, image: Image, module: int, function: int) -> Launch:
        """The hot path: one `pack_into` and two foreign calls whose arguments are ready-made."""
        layout = struct.Struct(f"{LAUNCH_CONFIG}{image.param_bytes}s")
        pack, block = layout.pack_into, struct.pack("=4I", image.threads, 1, 1, image.shared_bytes)
        listed = ctypes.addressof(DEPENDENT_LAUNCH), 1
        attributes = struct.pack("=QI", *listed) if image.dependent else b""
        context = self._api.context(device)
        # Indexing gives fresh functions with no `argtypes`, whose checks would double the cost.
        get_current = self._api.library["cuCtxGetCurrent"]
        launch_kernel = self._api.library["cuLaunchKernelEx"]

        class PerThread(threading.local):
            """ctypes drops the GIL while the driver reads the buffer, so threads share none."""

            def __init__(self) -> None:
                buffer, current = _aligned_buffer(layout.size), c_void_p()
                start = ctypes.addressof(buffer) + ALIGNMENT
                pointers = [start + offset for offset in image.param_offsets]
                kernel_params = byref((c_void_p * len(pointers))(*pointers)) if pointers else None
                arguments = (byref(buffer), c_void_p.from_param(function), kernel_params, None)
                self.state = (buffer, arguments, current, byref(current))

        local, retired = PerThread(), self._retired.setdefault(device, [])
        # A captured graph may point to the code for ever. Only the default stream has no capture.
        retire = weakref.finalize(local, retired.append, module)
        retire.atexit, is_pinned = False, False

        def launch(stream: int, grid: Grid, params: bytes) -> None:
            nonlocal is_pinned
            if not stream:
                if len(retired) >= RETIRED_MODULES:
                    self._unload(device, retired)
            elif not is_pinned:
                retire.detach()
                is_pinned = True
            buffer, arguments, current, current_out = local.state
            x, y, z = grid
            pack(buffer, 0, x, y, z, block, stream, attributes, params)
            if get_current(current_out) == 0 and current.value == context:
                status = launch_kernel(*arguments)
            else:
                with self._api.in_context(device):
                    status = launch_kernel(*arguments)
            if status:
                raise self._api.error(f"launching {image.name}", status)

        return launch

    def _unload(self, device: int, modules: list[int]) -> None:
        """This waits, so it is done seldom, and not by a finalizer that may run in a capture."""
        with self._api.in_context(device), suppress(IndexError):  # another thread may take the last
            for _ in range(RETIRED_MODULES):
                module = modules.pop()
                self._api.call("cuStreamSynchronize", None)
                self._api.call("cuModuleUnload", module)


class _Event:
    def __init__(self, api: cu.Api, device: int, timed: bool) -> None:
        self._api, self._device = api, device
        flags = 0 if timed else cu.CU_EVENT_DISABLE_TIMING
        with api.in_context(device):
            self._handle = api.get(c_void_p, "cuEventCreate", flags)
        # The driver keeps it for as long as queued work needs it.
        weakref.finalize(self, api.function("cuEventDestroy_v2"), self._handle).atexit = False

    def record(self, stream: int) -> None:
        with self._api.in_context(self._device):
            self._api.call("cuEventRecord", self._handle, stream)

    def is_done(self) -> bool:
        with self._api.in_context(self._device), self._api.capture_relaxed():
            status = self._api.function("cuEventQuery")(self._handle)
        if status not in (0, cu.CUDA_ERROR_NOT_READY):
            raise self._api.error("cuEventQuery", status)
        return not status

    def hold_back(self, stream: int) -> None:
        with self._api.in_context(self._device):
            self._api.call("cuStreamWaitEvent", stream, self._handle, 0)

    def microseconds_since(self, start: Event) -> float:
        assert isinstance(start, _Event)
        milliseconds = c_float()
        with self._api.in_context(self._device):
            self._api.call("cuEventSynchronize", self._handle)
            self._api.call("cuEventElapsedTime", byref(milliseconds), start._handle, self._handle)
        return 1e3 * milliseconds.value


def _aligned_buffer(size: int) -> ctypes.Array[ctypes.c_char]:
    memory = ctypes.create_string_buffer(size + ALIGNMENT)
    return (ctypes.c_char * size).from_buffer(memory, -ctypes.addressof(memory) % ALIGNMENT)
