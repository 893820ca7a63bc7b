"""A launch on the GPU: arrays are copied there, and back once the kernel has ended well."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from ptxtool.emulator.arrays import Array
from ptxtool.emulator.descriptor import Descriptor
from ptxtool.ir import Space, Variable
from ptxtool.ir.printer import to_ptx
from ptxtool.runtime.arguments import marshal
from ptxtool.runtime.buffers import Buffer, DeviceArray, host_bytes
from ptxtool.toolchain.driver import Gpu, Session

if TYPE_CHECKING:
    from ptxtool.runtime.launch import Assembler, Launch


def _upload(session: Session, arrays: list[Array]) -> dict[int, int]:
    """The device address for each array's host address. Arrays that overlap do so there too."""
    stretches: list[list[int]] = []
    for start, end in sorted((each.ctypes.data, each.ctypes.data + each.size) for each in arrays):
        if stretches and start < max(stretches[-1]):
            stretches[-1] += [start, end]
        else:
            stretches.append([start, end])
    addresses = {}
    for bounds in stretches:
        base = session.upload(bounds[0], max(bounds) - bounds[0])
        addresses.update({start: base + start - bounds[0] for start in bounds[::2]})
    return addresses


@contextmanager
def loaded(planned: Launch, gpu: Gpu, assembler: Assembler | None) -> Iterator[Callable[[], None]]:
    """Put a launch on the GPU, and give a function that starts it without waiting."""
    program, geometry = planned.program, planned.geometry
    arch = gpu.arch_for(program.target)
    image = assembler(arch) if assembler else to_ptx(program.module).encode()
    arrays = [host_bytes(a.buffer) for a in planned.arguments if isinstance(a.buffer, np.ndarray)]
    symbols = [each for routine in program.routines.values() for each in routine.symbols.items()]
    # Global variables start afresh in each launch, so their module cannot be kept.
    stateful = any(isinstance(v, Variable) and v.space is Space.GLOBAL for _, v in symbols)
    cooperative = any(name == "%envreg2" for name, _ in symbols)
    with gpu.session() as session:
        function = session.load(image, planned.entry, keep=not stateful)
        addresses = _upload(session, arrays)

        def address_of(name: str, buffer: Buffer) -> int:
            if isinstance(buffer, DeviceArray):
                return buffer.pointer
            return addresses[host_bytes(buffer).ctypes.data]

        def encode(map: Descriptor) -> bytes:
            return session.encode_tensor_map(**map._asdict())

        def upload(name: str, content: bytes) -> int:
            return session.upload(content, len(content))

        parameters = marshal(planned.arguments, address_of, encode, upload)
        grid = geometry.grid
        if planned.routine.function.tuning("blocksareclusters") is not None:
            grid = geometry.clusters
        # Another library may have filled a device array on a stream of its own.
        session.synchronize()
        yield session.launcher(
            function,
            parameters,
            grid,
            geometry.block,
            geometry.shared,
            geometry.cluster,
            cooperative,
        )
        session.synchronize()
        for array in arrays:
            if array.flags.writeable:
                session.download(array.ctypes.data, addresses[array.ctypes.data], array.size)
