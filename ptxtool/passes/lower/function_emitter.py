"""A function's names and operands as LLVM values."""

from functools import cached_property

from ptxtool.ir import (
    Address,
    Arguments,
    Element,
    Function,
    Integer,
    Kind,
    Name,
    Not,
    Offset,
    Operand,
    Pair,
    Real,
    Sink,
    Space,
    Variable,
    Vector,
)
from ptxtool.isa import Role, SpecialRegister
from ptxtool.passes.lower import abi, special_registers
from ptxtool.passes.lower.emitter import Emitter, Register
from ptxtool.passes.lower.machine import Machine
from ptxtool.passes.lower.names import escaped
from ptxtool.passes.lower.values import (
    ADDRESS_SPACES,
    CLUSTER_SPACE,
    LlvmValue,
    address_space,
    constant,
    is_pointer,
    quoted,
    real_bits,
    width,
)
from ptxtool.passes.lower.variables import Variables, is_foreign
from ptxtool.passes.program import BoundFunction, BoundInstruction

_SHORT = (ADDRESS_SPACES[Space.SHARED], ADDRESS_SPACES[Space.LOCAL], CLUSTER_SPACE)
"""The writable spaces in which an address is cut to 32 bits. LLVM's pointers there have 64."""


class FunctionEmitter(Emitter):
    """An emitter that knows a function's names. Writes wait until their instruction is done."""

    def __init__(self, function: BoundFunction, variables: Variables, machine: Machine) -> None:
        super().__init__(variables.dialect)
        self.function = function
        self.symbols = function.symbols
        self.variables = variables
        self.machine = machine
        self.kernel = function.declaration.kernel
        self.mixes_types |= any(
            inst.match.name == "st"
            and any(each.kind is not Kind.FLOAT for each in inst.match.types)
            for inst in function.instructions
        )
        self.arguments: dict[Variable, LlvmValue] = {}
        self.writes: list[tuple[Register, LlvmValue]] = []
        self.products: dict[LlvmValue, tuple[LlvmValue, LlvmValue]] = {}
        """The factors of each product that may be fused into a sum."""
        self._registers: dict[Name | str, Register | None] = {}
        self._storage: dict[Variable, LlvmValue] = {}
        self._local: dict[Variable, LlvmValue] = {}

    def register(self, operand: Operand) -> Register | None:
        """The scalar register that an operand names, if it names one."""
        if not isinstance(operand, Name):
            return None
        key = operand if operand.selector else operand.name
        if key not in self._registers:
            self._registers[key] = self._find_register(operand)
        return self._registers[key]

    def _find_register(self, operand: Name) -> Register | None:
        variable = self.symbols.get(operand.name)
        if not isinstance(variable, Variable) or variable.space is not Space.REG:
            return None
        name, lane = operand.name, operand.selector
        if variable.vector:
            if not lane:
                return None
            name += f".{special_registers.LANES.get(lane, lane)}"
        if variable.pointer:
            return Register(name, self.dialect.pointer(variable.pointer.space), variable.type.bits)
        return Register(name, self.dialect.register_type(variable.type), variable.type.bits)

    def variable(self, operand: Operand) -> Variable | None:
        """The variable in memory that a name, or an address based on one, stands for."""
        while isinstance(operand, (Address, Element, Offset)):
            operand = operand.base
        found = self.symbols.get(operand.name) if isinstance(operand, Name) else None
        return found if isinstance(found, Variable) and found.space is not Space.REG else None

    def scalars(self, operand: Operand) -> list[Operand]:
        """The parts of a vector, a vector register or a pair; else the operand alone."""
        if isinstance(operand, (Vector, Arguments)):
            return [scalar for item in operand.items for scalar in self.scalars(item)]
        if isinstance(operand, Pair):
            return [*self.scalars(operand.first), operand.second]
        if isinstance(operand, Name) and not operand.selector:
            found = self.symbols.get(operand.name)
            if isinstance(found, Variable) and found.space is Space.REG and found.vector:
                return [Name(operand.name, lane) for lane in "xyzw"[: found.vector]]
            if isinstance(found, SpecialRegister) and found.vector:
                return [Name(operand.name, lane) for lane in "xyzw"]
        return [operand]

    def results(self, inst: BoundInstruction) -> list[Register]:
        """The registers that an instruction writes."""
        pairs = zip(inst.match.slots, inst.operands, strict=True)
        written = [
            each
            for slot, operand in pairs
            if Role.OUT in slot.role
            for each in self.scalars(operand)
        ]
        return [register for each in written if (register := self.register(each))]

    def read(self, operand: Operand, kind: str) -> LlvmValue:
        """A scalar operand's bits as an LLVM type."""
        if register := self.register(operand):
            return self.convert(self.get(register), kind)
        if isinstance(operand, Integer):
            return constant(kind, bool(operand.value) if kind == "i1" else operand.value)
        if isinstance(operand, Real):
            return constant(kind, real_bits(operand, width(kind)))
        if isinstance(operand, Offset) and not self.variable(operand):
            base = self.read(operand.base, f"i{width(kind)}")
            return self.convert(self.binary("add", base, operand.offset.value), kind)
        return self.convert(self.value(operand), kind)

    def value(self, operand: Operand) -> LlvmValue:
        """A scalar operand that is not a literal, in the type that it happens to have."""
        if register := self.register(operand):
            return self.get(register)
        if isinstance(operand, Not):
            return self.binary("xor", self.read(operand.operand, "i1"), 1)
        if variable := self.variable(operand):
            return self.displaced(self._address_of(variable), operand)
        assert isinstance(operand, Name), operand
        symbol = self.symbols[operand.name]
        if isinstance(symbol, SpecialRegister):
            return special_registers.read(self, self.machine, symbol, operand)
        assert isinstance(symbol, Function), operand
        return self.variables.pointer(symbol)

    def pointer_in(self, operand: Operand) -> LlvmValue | None:
        """The pointer that a variable's name, or a register declared to be one, stands for."""
        register = self.register(operand)
        if (register and is_pointer(register.type)) or self.variable(operand):
            found = self.value(operand)
            return found if is_pointer(found.type) else None
        return None

    def write(self, operand: Operand, value: LlvmValue, extend_sign: bool = False) -> None:
        """Give a destination a value, extended if the register is wider."""
        if isinstance(operand, Sink):
            return
        register = self.register(operand)
        assert register, operand
        # Only a declared pointer stays one: integer arithmetic may move between objects.
        if (
            is_pointer(register.type)
            or is_pointer(value.type)
            or width(value.type) != register.bits
        ):
            value = self.convert(value, register.type, extend_sign)
        self.writes.append((register, value))

    def commit(self) -> None:
        """Let the instruction's writes take effect."""
        for register, value in self.writes:
            self.set(register, value)
        self.writes.clear()

    def storage(self, variable: Variable) -> LlvmValue:
        """A generic pointer to a `.param` or `.local` variable of this function."""
        if variable not in self._storage:
            argument = self.arguments.get(variable)
            if argument and (abi.in_memory(variable) if self.kernel else abi.is_open(variable)):
                return argument
            if not argument and self.dialect.portable and variable.space is Space.PARAM:
                argument = LlvmValue(
                    abi.aligned_array(variable), "zeroinitializer"
                )  # For `freeze`.
            self._storage[variable] = self.allocate(
                f"{variable.name}.mem", variable.size, variable.alignment, argument
            )
        return self._storage[variable]

    def is_read_in_place(self, variable: Variable) -> bool:
        """Whether it is a kernel's block of bytes that has no `byval`. LLVM would copy it."""
        own = self.kernel and variable in self.arguments
        return own and self.dialect.portable and abi.in_memory(variable)

    def _address_of(self, variable: Variable) -> LlvmValue:
        """A variable's address in its own space; a device function's parameters are `.local`."""
        if self.kernel and variable in self.arguments:
            # LLVM has no way to name this address. It calls the parameter by its position.
            function = self.function.declaration
            stem = escaped(function.name, self.dialect)
            return self._named(f"{stem}_param_{function.parameters.index(variable)}", Space.PARAM)
        if is_foreign(variable):
            return self._named(escaped(variable.name, self.dialect), Space.GLOBAL)
        if self.variables.overlaps(variable):
            return self.hidden_pointer(self.variables.pointer(variable))
        if variable.space not in (Space.LOCAL, Space.PARAM) or self.variables.has(variable):
            return self.variables.pointer(variable)
        if variable not in self._local:
            kind = self.dialect.pointer(Space.LOCAL)
            text = f"addrspacecast {self.storage(variable)} to {kind}"
            self._local[variable] = self.at_entry(variable.name, kind, text)
        return self._local[variable]

    def _named(self, symbol: str, space: Space) -> LlvmValue:
        kind, text = (
            self.dialect.pointer(space),
            quoted(f"mov.u64 $0, {symbol.replace('$', '$$')};"),
        )
        return self._pure_asm(kind, f'{text}, "=l"()')

    def _pure_asm(self, kind: str, call: str) -> LlvmValue:
        self.called.append("asm")
        return self.let(kind, f"call {kind} asm {call} {self.dialect.effects('none', True)}")

    def _to_generic(self, pointer: LlvmValue) -> LlvmValue:
        kind = self.dialect.generic
        if self.dialect.portable and pointer.type == self.dialect.pointer(Space.PARAM):
            return self._pure_asm(kind, f'"cvta.param.u64 $0, $1;", "=l,l"({pointer})')
        return pointer if pointer.type == kind else self.cast("addrspacecast", pointer, kind)

    def displaced(self, pointer: LlvmValue, operand: Operand) -> LlvmValue:
        """A variable's address, moved by the offset or index that an operand gives it."""
        if isinstance(operand, Address):
            return self.displace(pointer, operand.displacement)
        if isinstance(operand, Offset):
            return self.displace(pointer, operand.offset.value)
        if isinstance(operand, Element) and (array := self.variable(operand)):
            if isinstance(operand.index, Integer):
                return self.displace(pointer, operand.index.value * array.element_size)
            index = operand.index.base if isinstance(operand.index, Offset) else operand.index
            # To ptxas an index is unsigned, whatever its type, and has at least 32 bits.
            count = self.value(index)
            count = self.convert(count, f"i{max(width(count.type), 32)}")
            if isinstance(operand.index, Offset):
                count = self.binary("add", count, operand.index.offset.value)
            offset = self.binary("mul", self.convert(count, "i64"), array.element_size)
            if address_space(pointer.type) in _SHORT:
                offset = self.convert(self.convert(offset, "i32"), "i64", extend_sign=True)
            if array.space is not Space.PARAM and not self.variables.overlaps(array):
                pointer = self.hidden_pointer(pointer)  # The index may lead to another variable.
            return self.displace(pointer, offset)
        return pointer

    def address(self, operand: Operand, kind: str) -> LlvmValue:
        """Where `[base+offset]` or `array[index]` is, as a pointer of that type."""
        if self.variable(operand):
            pointer = self.value(operand)
            generic = kind == self.dialect.generic
            return self._to_generic(pointer) if generic else self.convert(pointer, kind)
        if not isinstance(operand, Address):
            return self.read(operand, kind)
        if isinstance(operand.base, Integer):
            return constant(kind, operand.base.value + operand.displacement)
        base = self.value(operand.base)
        if address_space(kind) == ADDRESS_SPACES[Space.LOCAL] and base.type == "i64":
            # Cut to 32 bits, it would keep ptxas from holding an indexed array in registers.
            return self.displace(self.convert(self.hidden(base), kind), operand.displacement)
        bits = min(width(base.type), 32 if address_space(kind) in _SHORT else 64)
        if bits < 64 and not is_pointer(base.type):
            # A short address wraps round in its own width.
            short = self.convert(base, f"i{bits}")
            if bits < width(base.type):
                # LLVM would widen the sum again, and ptxas could not fold the displacement.
                short = self.hidden(short)
            if operand.displacement:
                short = self.binary("add", short, operand.displacement)
            return self.convert(short, kind)
        return self.displace(self.convert(base, kind), operand.displacement)

    def loaded_argument(self, inst: BoundInstruction) -> LlvmValue | None:
        """The kernel's argument, if the instruction is an `ld.param` of exactly that."""
        match = inst.match
        if match.name != "ld" or not self.kernel:
            return None
        if not match.flags <= {"param", "param::entry", match.types[0].name}:
            return None
        address = inst.operands[1]
        variable = self.variable(address)
        if not variable or variable not in self.arguments or abi.in_memory(variable):
            return None
        exact = isinstance(address, Address) and not address.displacement
        same_size = match.types[0].bits == variable.type.bits
        return self.arguments[variable] if exact and same_size else None

    @cached_property
    def argument_registers(self) -> dict[Register, LlvmValue | None]:
        """For each register that only ever holds one argument of the kernel, that argument."""
        found: dict[Register, LlvmValue | None] = {}
        for inst in self.function.instructions:
            for register in self.results(inst):
                found[register] = None if register in found else self.loaded_argument(inst)
        return found
