"""Finds accesses that run from one shared or local array into another (R002).

Model. Where `Dataflow` shows that an address is an offset from one variable, the access must begin
in that variable, or in one whose distance from it the kernel computes: the offset may be that
distance, come back through memory or a call.

Limits. An address that has been through memory, a call or `mapa` is only held to `Bounds`. nvcc
puts all of a function's local arrays into one variable, and a kernel cuts up dynamic shared memory
itself.
"""

from __future__ import annotations

import numpy as np

from ptxtool.diagnostics import plural
from ptxtool.emulator import rules
from ptxtool.emulator.core.arrays import Array, at, first
from ptxtool.emulator.core.batch import Batch
from ptxtool.emulator.core.faults import Fault
from ptxtool.emulator.core.kernel import LoadedKernel
from ptxtool.emulator.core.local import LocalMemory
from ptxtool.emulator.core.observer import AccessKind, MemoryAccess, Observer, Storage, Translation
from ptxtool.emulator.core.regions import Region, doing
from ptxtool.emulator.core.shared import OFFSET_MASK, SharedMemory
from ptxtool.emulator.core.threads import FRAME_POINTER, Threads
from ptxtool.ir import Address, Space, Variable


def has_neighbours(kernel: LoadedKernel) -> bool:
    """Whether any shared or local variable has another beside it."""
    frames = (code.offsets for code in kernel.functions.values())
    arrays = sum(each.space is Space.LOCAL for frame in frames for each in frame)
    return len(kernel.addresses.shared.extents) > 1 or arrays > 1


class _Targets(dict[int, list[Variable]]):
    """For each `pc`, the variables behind its addresses, or none if one might be anywhere."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self._kernel = kernel
        codes = kernel.functions.values()
        self._differences = [each for code in codes for each in code.dataflow.differences()]

    def _reached_from(self, variable: Variable) -> list[Variable]:
        """A variable, and then the others of its space to which the kernel knows the distance."""
        found = [variable]
        for reached in found:
            others = {each for group in self._differences if reached in group for each in group}
            found += [each for each in others - set(found) if each.space is variable.space]
        return found

    def __missing__(self, pc: int) -> list[Variable]:
        inst, dataflow = self._kernel.instruction_at(pc), self._kernel.function_at(pc).dataflow
        found = [
            dataflow.variable_behind(operand.base.names[0]) if operand.base.names else None
            for slot, operand in (zip(inst.match.slots, inst.operands, strict=True) if inst else ())
            if isinstance(operand, Address) and slot.space is not Space.GLOBAL and not operand.rest
        ]
        reached = [each for variable in found if variable for each in self._reached_from(variable)]
        self[pc] = reached if all(found) else []
        return self[pc]


class Overruns(Observer):
    """It has no state. It is told before `Bounds`, since it can name the array that was meant."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._targets = batch.kernel.state(_Targets)

    def translating(self, request: Translation) -> None:
        threads, storage, lanes, offsets, size, _, verb = request
        if not isinstance(storage, Region):
            self._check(threads, storage, lanes, offsets.astype(np.int32), size, verb)

    def accessed(self, access: MemoryAccess) -> None:
        """Accesses that were not translated lie in one variable, so the first speaks for all."""
        threads, storage, size = access.threads, access.storage, access.size
        if isinstance(storage, SharedMemory) and threads.full and len(access.indices):
            verb = "reads" if access.kind is AccessKind.READ else "writes"
            offsets = access.indices[:1] * size % storage.layout.stride
            self._check(threads, storage, access.lanes, offsets, size, verb)

    def _check(
        self, threads: Threads, storage: Storage, lanes: Array, offsets: Array, size: int, verb: str
    ) -> None:
        space = Space.LOCAL if isinstance(storage, LocalMemory) else Space.SHARED
        variables = [each for each in self._targets[threads.pc] if each.space is space]
        if not variables:
            return
        kernel, outside = self.batch.kernel, np.ones(1, bool)
        for variable in variables[::-1]:
            length = kernel.geometry.shared if variable.is_dynamic_shared else variable.size
            if space is Space.LOCAL:
                frames = threads.pick(
                    threads.frame.values.get(FRAME_POINTER, np.zeros(1, np.int32))
                )
                within = (
                    offsets
                    - frames.astype(np.int32)
                    - kernel.function_at(threads.pc).offsets[variable]
                )
            else:
                start = kernel.addresses.address(variable, variable.name, generic=False)
                within = np.where(offsets > OFFSET_MASK, 0, offsets - start)
            outside = outside & ((within < 0) | (within >= length))
        if outside.any() and not (variable.is_dynamic_shared and within[first(outside)] >= 0):
            place = f"offset {at(within, first(outside))} of `{variable.name}`"
            message = f"{doing(verb, size)} {place}, which has {plural(length, 'byte')}"
            raise Fault(rules.OUT_OF_BOUNDS, message, at(lanes, first(outside)))
