"""The LALR tables that `generate` makes from the grammar."""

import json
from typing import NamedTuple

from ptxtool.resources import grammar_text


class Reduction(NamedTuple):
    """One alternative of a rule.

    `kept` picks the action's arguments from the `length` symbols: an index, `~index` for a list
    to splice in, or `None` for an absent `[option]`. A rule with no action is itself spliced.
    """

    origin: str
    action: str
    length: int
    kept: list[int | None]


_DATA = json.loads(grammar_text("ptx.tables.json"))

PATTERNS: dict[str, str] = _DATA["patterns"]
"""The regular expression of each open-ended terminal."""

KEYWORDS: dict[str, str] = _DATA["keywords"]
"""The terminal of each keyword and punctuation mark."""

STARTS: dict[str, int] = _DATA["starts"]
"""The first state for a module, and for the inside of a body."""

LISTS: dict[int, str] = dict(_DATA["lists"])
"""The states between two statements, each with the kind of list that is on top of the stack."""

REDUCTIONS = [Reduction(*fields) for fields in _DATA["reductions"]]

STATES: list[dict[str, int]] = _DATA["states"]
"""Each state's move for each symbol: a state to go to, or `~reduction`."""

DEFAULTS: list[int | None] = _DATA["defaults"]
"""The `~reduction` of each state that has no other move, and so need not look ahead."""
