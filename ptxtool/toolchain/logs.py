"""Reading what ptxas, nvlink and nvJitLink print."""

import re
from typing import NamedTuple

_MESSAGE = re.compile(
    r"(?:.*?, line (?P<line>\d+); )?.*?\b(?P<level>error|fatal|warning|info)\s*: (?P<text>.*)"
)
_PERFORMANCE = re.compile(r"\(C\d+\)|Performance Loss", re.IGNORECASE)
_SPILLS = re.compile(
    r"Function properties for (\S+)\s[^\d]*\d+ bytes stack frame, "
    r"(-?\d+) bytes spill stores, (-?\d+) bytes spill loads"
)
_SAYS_NOTHING = ("Ptx assembly aborted due to errors", "merge_elf failed")


class Message(NamedTuple):
    """A tool's complaint. `level` is `error`, `warning` or `performance`."""

    level: str
    text: str
    line: int | None = None


def messages(log: str) -> list[Message]:
    """The errors and warnings in a log, and the remarks on performance among its statistics."""
    found = []
    for row in log.splitlines():
        parts = _MESSAGE.match(row)
        if not parts or parts["text"].startswith(_SAYS_NOTHING):
            continue
        text, level = parts["text"].strip(), parts["level"].replace("fatal", "error")
        if level != "error" and _PERFORMANCE.search(text):
            level = "performance"
        if level != "info":
            quoted = re.search(r"\b(?:around|in|at) line (\d+)", text)
            line = parts["line"] or (quoted and quoted[1])
            found.append(Message(level, text, int(line) if line else None))
    return list(dict.fromkeys(found))


def spills(log: str) -> dict[str, tuple[int, int]]:
    """Bytes of spill stores and loads, by function.

    A whole-program build compiles each kernel with copies of the functions that it calls, and
    lists them after it: their spills are also given under `$kernel$function`, the copy's symbol.
    """
    found = {}
    for part in re.split(r"(?=Compiling entry function ')", log):
        kernel = re.match(r"Compiling entry function '([^']+)'", part)
        for name, stores, loads in _SPILLS.findall(part):
            found[name] = int(stores), int(loads)
            if kernel:
                found[f"${kernel[1]}${name}"] = found[name]
    return found
