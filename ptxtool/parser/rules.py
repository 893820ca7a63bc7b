"""Rules P: syntax and encoding."""

from ptxtool.diagnostics import Rule, Severity

SYNTAX = Rule(
    "P001",
    "syntax",
    Severity.ERROR,
    """Text that is not PTX's syntax.

ptxas stops at the first such error. ptxtool goes on with the next statement, and says nothing
more about names that the broken one may have declared.

Example:
```ptx
.reg .b32 %r<2>;
mov.b32 %r0 %r1;
```
Use instead:
```ptx
.reg .b32 %r<2>;
mov.b32 %r0, %r1;
```
""",
)

MISSING_SEMICOLON = Rule(
    "P002",
    "missing-semicolon",
    Severity.ERROR,
    """A statement that does not end in `;`.

A line break ends nothing in PTX. `--fix` adds the `;` where the next statement plainly begins.

Example:
```ptx
.reg .b32 %r<2>;
mov.b32 %r0, 1
mov.b32 %r1, 2;
```
Use instead:
```ptx
.reg .b32 %r<2>;
mov.b32 %r0, 1;
mov.b32 %r1, 2;
```
""",
)

UNEXPECTED_END = Rule(
    "P003",
    "unexpected-end",
    Severity.ERROR,
    """The text ends inside a statement, a scope or a comment.

The file was cut short, or a `}` or `*/` is missing. The unfinished function is not checked.

Example:
```ptx
{ ret;
```
Use instead:
```ptx
{ ret; }
```
""",
)

BAD_CONSTANT = Rule(
    "P004",
    "bad-constant",
    Severity.ERROR,
    """A number that is misspelt, or a constant expression that has no value.

Constant expressions follow C in 64 bits, but never convert between integers and floats.

Example:
```ptx
.reg .f32 %f;
mov.f32 %f, 1.0 + 2;
```
Use instead:
```ptx
.reg .f32 %f;
mov.f32 %f, 1.0 + 2.0;
```
""",
)

STRAY_CHARACTER = Rule(
    "P005",
    "stray-character",
    Severity.ERROR,
    """A character outside ASCII, or a control character, that is not in a comment.

Typographic quotes, dashes and no-break spaces come from pasting out of web pages and documents.
`--fix` replaces those with the plain characters, and `build` builds the file as if it had.
""",
)

ENCODING = Rule(
    "P006",
    "encoding",
    Severity.ERROR,
    """A file that is PTX, but stored in a way that ptxas refuses.

That is a byte-order mark, UTF-16 (from `>` in Windows PowerShell), a NUL at the end (from saving
NVRTC's whole buffer), or the banners of `cuobjdump -ptx`. The file is checked as if it were clean,
`build` builds it, and `--fix` rewrites it as plain UTF-8. Of a listing with several modules,
`--fix` keeps the first in the file, and writes the others beside it as `NAME.2.ptx` and so on.
""",
)

NOT_PTX = Rule(
    "P007",
    "not-ptx",
    Severity.ERROR,
    """A file that is empty, or is something other than PTX: a cubin, a fatbin, LLVM IR.

`cuobjdump -ptx FILE` prints the PTX that a fatbin, a library or a program holds.
""",
)

PREPROCESSOR = Rule(
    "P008",
    "needs-preprocessor",
    Severity.ERROR,
    """PTX with `#include`, `#define` or `#if`.

ptxas does not run the C preprocessor. Expand the file with `cpp -P` and check the result.

Example:
```ptx
#define N 4
.local .b32 items[N];
```
Use instead:
```ptx
.local .b32 items[4];
```
""",
)

LIMIT = Rule(
    "P009",
    "input-limit",
    Severity.ERROR,
    """A file that is too large or too deeply nested to read, or has too many syntax errors.

The limits are far above what compilers emit. The page on input files lists them.
""",
)
