"""The CUDA driver's C interface, through ctypes. Names and numbers are `cuda.h`'s.

All work happens in each device's primary context, the one that PyTorch, CuPy and JAX use too.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from tilewright.backends.cuda.driver import DriverError, NoGpuError

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
OLDEST_VERSION = 12  # the first with tensor maps

CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_EVENT_DISABLE_TIMING = 2
CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3
CU_FUNC_ATTRIBUTE_NUM_REGS = 4
CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
CU_JIT_INFO_LOG_BUFFER = 3
CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES = 4
CU_JIT_ERROR_LOG_BUFFER = 5
CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
CU_JIT_LOG_VERBOSE = 12
CU_JIT_GENERATE_LINE_INFO = 13
CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6
CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
CU_STREAM_CAPTURE_MODE_RELAXED = 2
CU_TENSOR_MAP_INTERLEAVE_NONE = 0
CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2
CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0
CUDA_ERROR_NOT_READY = 600

# By size, and whether it rounds. To only move bits, the unsigned type serves every element type.
DATA_TYPES = {(1, False): 0, (2, False): 1, (4, False): 2, (8, False): 4, (4, True): 11}
SWIZZLE_OF_BYTES = {0: 0, 32: 1, 64: 2, 128: 3}

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxGetCurrent": (POINTER(c_void_p),),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (POINTER(c_void_p),),
    "cuCtxSynchronize": (),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamIsCapturing": (c_void_p, POINTER(c_int)),
    "cuStreamGetId": (c_void_p, POINTER(c_uint64)),
    "cuStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "cuEventCreate": (POINTER(c_void_p), c_uint),
    "cuEventDestroy_v2": (c_void_p,),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventQuery": (c_void_p,),
    "cuEventSynchronize": (c_void_p,),
    "cuEventElapsedTime": (POINTER(c_float), c_void_p, c_void_p),
    "cuThreadExchangeStreamCaptureMode": (POINTER(c_int),),
    "cuModuleLoadData": (POINTER(c_void_p), c_char_p),
    "cuModuleLoadDataEx": (POINTER(c_void_p), c_char_p, c_uint, POINTER(c_int), POINTER(c_void_p)),
    "cuModuleGetFunction": (POINTER(c_void_p), c_void_p, c_char_p),
    "cuModuleUnload": (c_void_p,),
    "cuFuncGetAttribute": (POINTER(c_int), c_int, c_void_p),
    "cuFuncSetAttribute": (c_void_p, c_int, c_int),
    "cuLaunchKernelEx": (c_void_p, c_void_p, POINTER(c_void_p), POINTER(c_void_p)),
    "cuPointerGetAttribute": (c_void_p, c_int, c_uint64),
    "cuMemAlloc_v2": (POINTER(c_uint64), c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemcpyHtoD_v2": (c_uint64, c_void_p, c_size_t),
    "cuMemcpyDtoH_v2": (c_void_p, c_uint64, c_size_t),
    "cuMemcpyDtoDAsync_v2": (c_uint64, c_uint64, c_size_t, c_void_p),
    "cuTensorMapEncodeTiled": (
        *(c_void_p, c_int, c_uint, c_void_p),  # the map, its data type, rank and address
        *(POINTER(c_uint64), POINTER(c_uint64)),  # shape and strides
        *(POINTER(c_uint), POINTER(c_uint)),  # box and element strides
        *(c_int, c_int, c_int, c_int),  # interleave, swizzle, L2 promotion and fill
    ),
}

REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": "check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_STUB_LIBRARY": "take the CUDA toolkit's stubs folder off the library path",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "restart the machine to finish the driver's upgrade",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "upgrade the NVIDIA driver",
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND": "install the driver's libnvidia-ptxjitcompiler",
    "CUDA_ERROR_JIT_COMPILATION_DISABLED": "unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT",
    "CUDA_ERROR_NOT_INITIALIZED": "a forked process cannot use CUDA; use the 'spawn' start method",
    "CUDA_ERROR_INVALID_HANDLE": "check that the stream is alive and on the arrays' device",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "an earlier kernel left its arrays; restart the process",
}


class Api:
    """The loaded library. Its calls raise DriverError."""

    def __init__(self, library: str) -> None:
        try:
            self.library = ctypes.CDLL(library)
        except OSError as error:
            raise NoGpuError(
                f"cannot load NVIDIA's driver ({error}); install it to use a GPU, "
                "or pass arrays in host memory to run on the CPU"
            ) from None
        self._functions: dict[str, Any] = {}
        self._contexts: dict[int, int] = {}
        major, minor = self.version()
        if major < OLDEST_VERSION:
            raise DriverError(
                f"the NVIDIA driver supports CUDA {major}.{minor}, "
                "but CUDA 12 is needed; upgrade to driver 525 or later"
            )
        self.call("cuInit", 0)

    def version(self) -> tuple[int, int]:
        number = self.get(c_int, "cuDriverGetVersion")
        return number // 1000, number % 1000 // 10

    def context(self, device: int) -> int:
        if device not in self._contexts:  # a race only retains it twice, and it is never released
            handle = self.get(c_int, "cuDeviceGet", device)
            self._contexts[device] = self.get(c_void_p, "cuDevicePrimaryCtxRetain", handle)
        return self._contexts[device]

    @contextmanager
    def in_context(self, device: int) -> Iterator[None]:
        self.call("cuCtxPushCurrent_v2", self.context(device))
        try:
            yield
        finally:
            self.function("cuCtxPopCurrent_v2")(byref(c_void_p()))

    def in_any_context(self) -> AbstractContextManager[None]:
        """For the calls that need a context but do not care whose."""
        if self.get(c_void_p, "cuCtxGetCurrent"):
            return nullcontext()
        return self.in_context(min(self._contexts, default=0))

    @contextmanager
    def capture_relaxed(self) -> Iterator[None]:
        """While a graph is captured, the driver otherwise refuses calls that allocate or wait."""
        mode = c_int(CU_STREAM_CAPTURE_MODE_RELAXED)
        self.call("cuThreadExchangeStreamCaptureMode", byref(mode))
        try:
            yield
        finally:
            self.function("cuThreadExchangeStreamCaptureMode")(byref(mode))

    def function(self, name: str) -> Any:
        if name not in self._functions:
            function = self.library[name]
            function.argtypes = SIGNATURES[name]
            self._functions[name] = function
        return self._functions[name]

    def call(self, name: str, *arguments: object) -> None:
        if status := self.function(name)(*arguments):
            raise self.error(name, status)

    def get(self, result_type: Any, name: str, *arguments: object) -> int:
        """Call a function that gives its result through its first parameter."""
        result = result_type()
        self.call(name, byref(result), *arguments)
        return result.value or 0

    def error(self, action: str, status: int) -> DriverError:
        name, text = c_char_p(), c_char_p()
        self.function("cuGetErrorName")(status, byref(name))
        self.function("cuGetErrorString")(status, byref(text))
        code = name.value.decode() if name.value else f"error {status}"
        meaning = f" ({text.value.decode()})" if text.value else ""
        remedy = f"; {REMEDIES[code]}" if code in REMEDIES else ""
        kind = NoGpuError if code == "CUDA_ERROR_NO_DEVICE" else DriverError
        return kind(f"{action} failed with {code}{meaning}{remedy}")
