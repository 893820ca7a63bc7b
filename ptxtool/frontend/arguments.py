"""A launch's Python arguments as the kernel's PTX parameters."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ptxtool.diagnostics import plural
from ptxtool.frontend.conversions import fits, half_bits, is_float
from ptxtool.frontend.dlpack import from_dlpack
from ptxtool.frontend.kernels import CONST, Parameter
from ptxtool.frontend.language import Reference, Scalar
from ptxtool.frontend.values import PRED
from ptxtool.ir import Kind, Type
from ptxtool.runtime import LaunchError
from ptxtool.runtime.buffers import Buffer, DeviceArray, TensorMap, as_buffer, is_contiguous

_CODES = {Kind.SIGNED: "i", Kind.UNSIGNED: "u", Kind.FLOAT: "f"}


def dtype_of(type: Type) -> np.dtype[Any]:
    """NumPy's type for a scalar. One that it lacks is held as unsigned bits."""
    if type == PRED:
        return np.dtype(np.bool_)
    if type.size > 8:
        return np.dtype(f"V{type.size}")
    plain = type.lanes == 1 and (type.is_integer or type.name in ("f16", "f32", "f64"))
    return np.dtype(f"{_CODES.get(type.kind, 'u') if plain else 'u'}{type.size}")


def _holds(dtype: np.dtype[Any], element: Type) -> bool:
    if dtype == dtype_of(element):
        return True
    if element.name == "bf16":
        return dtype.itemsize == 2 and dtype.kind == "V"
    return element.kind is Kind.BITS and dtype.itemsize == element.size and not dtype.hasobject


def buffer_of(value: object, owners: list[object]) -> Buffer | None:
    """An array on either side, not copied. `owners` gets what must live while it is in use."""
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        return from_dlpack(value, owners)
    return as_buffer(value)


def _reference(kind: Reference, value: object, owners: list[object]) -> Iterator[object]:
    buffer = buffer_of(value, owners)
    if buffer is None:
        if kind.rank is not None or not isinstance(value, numbers.Integral):
            raise LaunchError(f"is a `{type(value).__name__}`, not an array")
        yield int(value)
        return
    if not _holds(buffer.dtype, kind.element):
        raise LaunchError(f"is an array of `{buffer.dtype}`, not of `{dtype_of(kind.element)}`")
    if kind.rank is not None and len(buffer.shape) != kind.rank:
        raise LaunchError(f"has {plural(len(buffer.shape), 'dimension')}")
    if not is_contiguous(buffer):
        raise LaunchError("is not C-contiguous")
    if isinstance(buffer, DeviceArray) and buffer.pointer % kind.element.size:
        raise LaunchError("is not aligned to its elements")
    yield buffer
    yield from map(np.int64, buffer.shape if kind.rank else ())


def _scalar(type: Type, value: object) -> object:
    if isinstance(value, np.void) and value.nbytes == type.size:
        return value
    if not isinstance(value, numbers.Real | np.bool_):
        raise LaunchError(f"is a `{value.__class__.__name__}`, not a number")
    if type.name == "bf16":
        return np.uint16(half_bits(float(value), type))
    if is_float(type) or type == PRED:
        with np.errstate(over="ignore"):
            return np.void(dtype_of(type).type(value).tobytes())
    if not isinstance(value, numbers.Integral | np.bool_):
        raise LaunchError("is a float")
    if not fits(int(value), type, exactly=type.kind is not Kind.BITS):
        raise LaunchError(f"is {value}, which does not fit")
    return (int(value) % (1 << type.bits)).to_bytes(type.size, "little")


def _tensor_map(value: object) -> TensorMap:
    if not isinstance(value, TensorMap):
        raise LaunchError(f"is a `{type(value).__name__}`; wrap it in `TensorMap(array, box)`")
    return value


def _spelt(parameter: Parameter) -> str:
    return f"{parameter.name}: {getattr(parameter.kind, 'name', parameter.kind)}"


def expand(
    parameters: Sequence[Parameter],
    values: Sequence[object],
    names: Sequence[str],
    owners: list[object],
) -> tuple[list[object], list[str]]:
    """The values and names of the PTX parameters, from one value for each that is not `Const`."""
    passed = [each for each in parameters if each.kind != CONST]
    if len(values) != len(passed):
        counts = f"takes {plural(len(passed), 'argument')}, not {len(values)}"
        raise LaunchError(f"the kernel {counts}: ({', '.join(map(_spelt, passed))})")
    flat: list[object] = []
    titles: list[str] = []
    for index, (parameter, value) in enumerate(zip(passed, values, strict=True)):
        try:
            if isinstance(parameter.kind, Reference):
                flat += _reference(parameter.kind, value, owners)
            elif isinstance(parameter.kind, Scalar):
                flat.append(_scalar(parameter.kind.type, value))
            else:
                flat.append(_tensor_map(value))
        except (LaunchError, OverflowError) as what:
            raise LaunchError(f"the argument for `{_spelt(parameter)}` {what}") from None
        titles += [names[index] if names else parameter.name] * (len(flat) - len(titles))
    return flat, titles
