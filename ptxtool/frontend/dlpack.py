"""Arrays of other libraries, through DLPack and without a copy."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ptxtool.runtime import LaunchError
from ptxtool.runtime.buffers import Buffer, DeviceArray

_HOST = (1, 3)
"""The device types of ordinary and of pinned memory."""
_CUDA = (2, 13)
"""Those of a GPU's own and of managed memory."""
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
"""NumPy's letter for each type code. Any other, such as bfloat16, is taken as raw bytes."""


class _Tensor(ctypes.Structure):
    """`DLTensor`, with which a `DLManagedTensor` begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def from_dlpack(array: Any, owners: list[object]) -> Buffer:
    """The array's memory. Its capsule goes to `owners` unconsumed, and so frees itself."""
    kind, number = array.__dlpack_device__()
    if kind not in _HOST + _CUDA or (kind in _CUDA and number != 0):
        raise LaunchError("is neither in host memory nor on the first CUDA device")
    try:
        if kind in _HOST:
            return np.from_dlpack(array)
        owners.append(capsule := array.__dlpack__())
    except (BufferError, RuntimeError) as error:
        raise LaunchError(f"cannot be shared through DLPack: {error}") from None
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    letter = _KINDS.get(tensor.code, "V") if tensor.lanes == 1 else "V"
    dtype = np.dtype(f"{letter}{max(tensor.bits * tensor.lanes // 8, 1)}")
    pointer, shape = (tensor.data or 0) + tensor.byte_offset, tuple(tensor.shape[: tensor.ndim])
    if not tensor.strides:
        return DeviceArray.packed(pointer, shape, dtype)
    strides = tuple(each * dtype.itemsize for each in tensor.strides[: tensor.ndim])
    return DeviceArray(pointer, shape, dtype, strides)
