"""What can stop a lowering."""

from ptxtool.diagnostics import Rule, Severity

NOT_IN_LLVM = Rule(
    "L001",
    "not-in-llvm",
    Severity.ERROR,
    """A declaration that LLVM IR cannot express.

    Every instruction can be lowered, but a few declarations have no counterpart that keeps their
    binary interface: an initialiser that holds only part of an address or that leads back to its
    own variable, a kernel parameter of type `.texref`, `.samplerref` or `.surfref`, and
    an unsized array parameter, `.abi_preserve` or `.attribute(.unified)` on a function that other
    modules can call or define, by its name or through a pointer.
    Below sm_70, that goes for a `.reg` vector of 128 bits among its parameters too.
    Build such a module directly, without `--via-llvm`.

    `lower --portable` also refuses what an older LLVM would drop or change without a word, such as
    a kernel's cluster directives. The message says what to write instead.
    """,
)

INVALID_LLVM = Rule(
    "L002",
    "invalid-llvm",
    Severity.ERROR,
    """A `.ll` file that LLVM cannot read, verify or compile for the target.

    The message is LLVM's own. "Cannot select" means that the file calls an intrinsic that the
    target lacks: choose a newer one with `--arch`.
    """,
)
