"""What stops a run."""

from ptxtool.diagnostics import Rule, Severity


def _rule(code: str, name: str, doc: str) -> Rule:
    return Rule(code, name, Severity.ERROR, doc)


NOT_EMULATED = _rule(
    "R001",
    "not-emulated",
    """A thread reached something that the emulator cannot run.

The emulator stops rather than guess. `ptxtool explain INSTRUCTION` says whether an instruction is
emulated; run the kernel with `--device cuda` where it is not.""",
)
OUT_OF_BOUNDS = _rule(
    "R002",
    "out-of-bounds-access",
    """A thread read or wrote outside every buffer and variable, or wrote to a read-only one.

A GPU often lets this pass, and returns or destroys whatever lies beside the buffer. The report
names the nearest buffer and the offset from its start.""",
)
MISALIGNED = _rule(
    "R003",
    "misaligned-access",
    """A thread used an address that is not a multiple of the access's size.

A vector counts as one access. Bulk copies need 16 bytes, and tensor copies 128.""",
)
UNINITIALISED = _rule(
    "R004",
    "uninitialised-shared-read",
    """A value read from shared memory that nothing had written decided the kernel's result.

Compilers load padding and speculate, so the read alone is no fault. It is reported once the value
reaches global memory, an address, a branch or an atomic.""",
)
RACE = _rule(
    "R005",
    "shared-memory-race",
    """Two threads touched the same shared memory, one of them writing, with nothing between.

Barriers, warp-level `.sync` instructions, mbarriers, and flags behind a fence order accesses. Two
atomic or volatile accesses do not race, nor do two writes of the same value.""",
)
MISSING_WAIT = _rule(
    "R006",
    "use-before-wait",
    """Memory or registers were used while an asynchronous operation still owned them.

The result of `cp.async`, a bulk copy or `wgmma` may be read, and its source overwritten, only
after the matching wait. A thread that did not wait itself needs a barrier with one that did.""",
)
MISSING_FENCE = _rule(
    "R007",
    "missing-async-fence",
    """An asynchronous operation read what ordinary instructions wrote, with no fence between.

Bulk copies and `wgmma` see ordinary stores to shared memory only after `fence.proxy.async`, and
`wgmma` sees its registers only after `wgmma.fence`.""",
)
DEADLOCK = _rule(
    "R008",
    "deadlock",
    """Every thread that is left waits for something that can no longer happen.

The report says which barrier waits for how many arrivals or bytes, or which loop spins.""",
)
STEP_LIMIT = _rule(
    "R009",
    "step-limit",
    """A thread ran more instructions than `--max-steps` allows.

Either a loop never ends, or the limit is too low for the kernel.""",
)
TRAP = _rule(
    "R010",
    "kernel-trap",
    """A thread ran `trap` or `brkpt`, or failed an `assert`.

The kernel ends there, as it does on a GPU.""",
)
UNDEFINED = _rule(
    "R011",
    "undefined-operation",
    """A thread did something to which the ISA gives no meaning.

Examples are a call through a pointer to no function, a member mask without the thread's own lane,
an mbarrier that was never initialised, and a stack that overflows.""",
)
