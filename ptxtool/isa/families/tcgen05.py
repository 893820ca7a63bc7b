"""How many registers a thread moves to or from tensor memory."""

from ptxtool.isa.condition import Facts

_PER_REPEAT = {"16x128b": 2, "16x256b": 4}


def register_count(facts: Facts) -> int:
    """The registers for one of the shape, times `.num`."""
    return _PER_REPEAT.get(facts.modifiers.get("shape", ""), 1) * int(facts.modifiers["num"][1:])


def kept_count(facts: Facts) -> int:
    """Compression keeps half of the values."""
    return register_count(facts) // 2


def index_count(facts: Facts) -> int:
    """A register holds the indices of sixteen kept values."""
    return max(kept_count(facts) // 16, 1)
