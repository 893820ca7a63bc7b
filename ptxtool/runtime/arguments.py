"""Checks a launch's arguments against the kernel's parameters, and turns them into bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ptxtool.diagnostics import plural
from ptxtool.emulator import descriptor
from ptxtool.emulator.descriptor import Descriptor
from ptxtool.ir import Function, Kind, Variable
from ptxtool.runtime import LaunchError
from ptxtool.runtime.buffers import Buffer, TensorMap, as_buffer, is_contiguous


class Bound(NamedTuple):
    """A checked argument: bytes to pass, or something that needs the device first."""

    name: str
    value: bytes | Buffer | TensorMap
    size: int

    @property
    def buffer(self) -> Buffer | None:
        """The memory that the kernel reaches through it."""
        if isinstance(self.value, TensorMap):
            return self.value.buffer
        return None if isinstance(self.value, bytes) else self.value


class _Unfit(Exception):
    """An argument does not suit its parameter; the text says what the argument is."""


def declared(parameter: Variable) -> str:
    """A parameter's type and name."""
    return f"{parameter.type} {parameter.name}" + "".join(f"[{n}]" for n in parameter.shape)


def signature(kernel: Function) -> str:
    """A kernel's name and parameters, one to a line."""
    lines = ",\n".join(f"    {declared(each)}" for each in kernel.parameters)
    return f"  {kernel.name}(\n{lines}\n  )" if lines else f"  {kernel.name}()"


def _holds_pointer(parameter: Variable) -> bool:
    return parameter.size == 8 and parameter.type.is_integer


def _number(value: int | float, parameter: Variable) -> bytes:
    """A Python number takes the parameter's type."""
    size, kind = parameter.size, parameter.type.kind
    if parameter.shape:
        raise _Unfit("a number of no fixed size; give a NumPy scalar, or the structure's bytes")
    if kind is Kind.FLOAT or (isinstance(value, float) and kind is Kind.BITS and size in (2, 4, 8)):
        with np.errstate(over="ignore"):
            return np.array(value, f"f{size}").tobytes()
    if isinstance(value, float):
        raise _Unfit("a float")
    if not -(256**size) // 2 <= value < 256**size:
        raise _Unfit(f"{value}, which does not fit")
    return (value % (1 << 8 * size)).to_bytes(size, "little")


def _scalar(value: np.generic, parameter: Variable) -> bytes:
    """A NumPy scalar keeps its type. Signs may differ: compilers declare every integer unsigned."""
    kind, typed = value.dtype.kind, parameter.type.kind is not Kind.BITS and not parameter.shape
    clashes = typed and kind != "V" and (kind == "f") != (parameter.type.kind is Kind.FLOAT)
    if clashes or value.nbytes != parameter.size:
        name = f"{kind.replace('i', 's')}{8 * value.nbytes}"
        raise _Unfit(
            f"an `{name}`" if kind in "iuf" else f"a value of {plural(value.nbytes, 'byte')}"
        )
    return value.tobytes()


def _array(buffer: Buffer, parameter: Variable) -> bytes | Buffer:
    if buffer.dtype.hasobject or not buffer.dtype.isnative:
        raise _Unfit(f"an array of `{buffer.dtype}`, which a GPU cannot read")
    if parameter.shape and isinstance(buffer, np.ndarray):
        if buffer.nbytes == parameter.size:
            return buffer.tobytes()
        if not _holds_pointer(parameter):
            raise _Unfit(f"an array of {plural(buffer.nbytes, 'byte')}")
    if not _holds_pointer(parameter):
        raise _Unfit("a buffer, which needs a 64-bit integer parameter")
    if not is_contiguous(buffer):
        raise _Unfit("an array that is not C-contiguous")
    return buffer


def _value(argument: object, parameter: Variable) -> bytes | Buffer | TensorMap:
    if isinstance(argument, TensorMap):
        if parameter.size != descriptor.SIZE and not _holds_pointer(parameter):
            raise _Unfit(f"a tensor map, which needs {descriptor.SIZE} bytes or a pointer")
        return argument
    if (buffer := as_buffer(argument)) is not None:
        return _array(buffer, parameter)
    if isinstance(argument, bytes):
        argument = np.void(argument)
    if isinstance(argument, np.generic):
        return _scalar(argument, parameter)
    if isinstance(argument, int | float):
        return _number(argument, parameter)
    raise _Unfit(f"a `{type(argument).__name__}`; give a NumPy array or a number")


def bind(kernel: Function, arguments: Sequence[object], names: Sequence[str] = ()) -> list[Bound]:
    """Each argument checked against its parameter. `names` are what reports call the buffers."""
    parameters, bound = kernel.parameters, []
    if len(arguments) != len(parameters):
        counts = f"takes {plural(len(parameters), 'argument')}, not {len(arguments)}"
        raise LaunchError(f"the kernel {counts}:\n{signature(kernel)}")
    for index, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True)):
        try:
            value = _value(argument, parameter)
        except _Unfit as what:
            problem = f"argument {index + 1}, for `{declared(parameter)}`, is {what}"
            raise LaunchError(f"{problem}:\n{signature(kernel)}") from None
        bound.append(Bound(names[index] if names else parameter.name, value, parameter.size))
    return bound


def marshal(
    arguments: Sequence[Bound],
    address_of: Callable[[str, Buffer], int],
    encode: Callable[[Descriptor], bytes],
    upload: Callable[[str, bytes], int],
) -> list[bytes]:
    """The bytes of each parameter on a device, which places buffers and encodes tensor maps."""
    parameters = []
    for name, value, size in arguments:
        if isinstance(value, TensorMap):
            value = encode(value.describe(address_of(name, value.buffer)))
            if size != len(value):
                value = upload(name, value).to_bytes(size, "little")
        elif not isinstance(value, bytes):
            value = address_of(name, value).to_bytes(size, "little")
        parameters.append(value)
    return parameters
