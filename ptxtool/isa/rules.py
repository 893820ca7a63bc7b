"""The errors in an instruction's spelling and operands."""

from ptxtool.diagnostics import Rule, Severity

UNKNOWN_INSTRUCTION = Rule(
    "I001",
    "unknown-instruction",
    Severity.ERROR,
    """An opcode that PTX does not have.

Opcodes are lower case, and some names have several words, such as `cp.async.bulk`.

Example:

```ptx
.reg .b32 %r<4>;
addd.s32 %r1, %r2, 1;
```

Use instead:

```ptx
.reg .b32 %r<4>;
add.s32 %r1, %r2, 1;
```
""",
)

UNKNOWN_MODIFIER = Rule(
    "I002",
    "unknown-modifier",
    Severity.ERROR,
    """A modifier that no form of the instruction has.

`ptxtool explain INSTRUCTION` lists the forms.

Example:

```ptx
.reg .f32 %f<4>;
add.fzt.f32 %f1, %f2, %f3;
```

Use instead:

```ptx
.reg .f32 %f<4>;
add.ftz.f32 %f1, %f2, %f3;
```
""",
)

MISSING_MODIFIER = Rule(
    "I003",
    "missing-modifier",
    Severity.ERROR,
    """A modifier that the instruction must have is left out.

PTX has no default for it, often because the choices give different results.

Example:

```ptx
.reg .f32 %f<4>;
fma.f32 %f0, %f1, %f2, %f3;
```

Use instead:

```ptx
.reg .f32 %f<4>;
fma.rn.f32 %f0, %f1, %f2, %f3;
```
""",
)

MODIFIER_CONFLICT = Rule(
    "I004",
    "modifier-conflict",
    Severity.ERROR,
    """Modifiers that cannot go together.

Each exists for this instruction, but no form has them all.

Example:

```ptx
.reg .b32 %r<4>;
add.ftz.s32 %r1, %r2, %r3;
```

Use instead:

```ptx
.reg .b32 %r<4>;
add.s32 %r1, %r2, %r3;
```
""",
)

INSTRUCTION_TYPE = Rule(
    "I005",
    "instruction-type",
    Severity.ERROR,
    """A type that the instruction does not work on, or a type left out.

Arithmetic needs to know what the bits mean, and logic takes only untyped bits.

Example:

```ptx
.reg .b32 %r<4>;
and.u32 %r1, %r2, %r3;
```

Use instead:

```ptx
.reg .b32 %r<4>;
and.b32 %r1, %r2, %r3;
```
""",
)

OPERAND_COUNT = Rule(
    "T001",
    "operand-count",
    Severity.ERROR,
    """Too many or too few operands.

Some modifiers, such as `.L2::cache_hint`, bring an operand of their own.

Example:

```ptx
.reg .b32 %r<4>;
add.s32 %r1, %r2;
```

Use instead:

```ptx
.reg .b32 %r<4>;
add.s32 %r1, %r1, %r2;
```
""",
)

OPERAND_WIDTH = Rule(
    "T002",
    "operand-width",
    Severity.ERROR,
    """A register of the wrong width.

PTX converts nothing by itself. Only `ld`, `st` and `cvt` take registers wider than their type.

Example:

```ptx
.reg .f32 %f<4>;
.reg .f64 %fd1;
add.f32 %f3, %f1, %fd1;
```

Use instead:

```ptx
.reg .f32 %f<4>;
.reg .f64 %fd1;
cvt.rn.f32.f64 %f2, %fd1;
add.f32 %f3, %f1, %f2;
```
""",
)

OPERAND_TYPE = Rule(
    "T003",
    "operand-type",
    Severity.ERROR,
    """A register or constant of the wrong type.

Integers and floats do not mix, though an untyped `.b32` register can stand for either.

Example:

```ptx
.reg .f32 %f<4>;
add.f32 %f1, %f2, 1;
```

Use instead:

```ptx
.reg .f32 %f<4>;
add.f32 %f1, %f2, 1.0;
```
""",
)

OPERAND_KIND = Rule(
    "T004",
    "operand-kind",
    Severity.ERROR,
    """An operand of the wrong sort: a constant for a register, or a value for an address.

Special registers and variables are not ordinary registers: `mov` and `ld` read them.

Example:

```ptx
.reg .b32 %r<4>;
add.s32 %r1, %tid.x, 1;
```

Use instead:

```ptx
.reg .b32 %r<4>;
mov.u32 %r2, %tid.x;
add.s32 %r1, %r2, 1;
```
""",
)

VECTOR_SIZE = Rule(
    "T005",
    "vector-size",
    Severity.ERROR,
    """A vector or matrix fragment with the wrong number of elements.

The modifiers fix the length: `.v4`, or a matrix's shape and type.

Example:

```ptx
.reg .f32 %f<4>;
.reg .b64 %rd1;
ld.global.v4.f32 {%f0, %f1}, [%rd1];
```

Use instead:

```ptx
.reg .f32 %f<4>;
.reg .b64 %rd1;
ld.global.v2.f32 {%f0, %f1}, [%rd1];
```
""",
)

CONSTANT_RANGE = Rule(
    "T006",
    "constant-range",
    Severity.ERROR,
    """A constant outside the values that the operand takes.

The hardware encodes it in a field of fixed size, or has only so many of the thing.

Example:

```ptx
bar.sync 16;
```

Use instead:

```ptx
bar.sync 15;
```
""",
)

STATE_SPACE = Rule(
    "T007",
    "state-space",
    Severity.ERROR,
    """A variable from another state space than the instruction names.

Each space has its own addresses; `cvta` turns one into a generic address.

Example:

```ptx
.reg .b32 %r<4>;
.shared .b32 total;
ld.global.u32 %r1, [total];
```

Use instead:

```ptx
.reg .b32 %r<4>;
.shared .b32 total;
ld.shared.u32 %r1, [total];
```
""",
)
