"""The only code that touches ptxas, nvJitLink, LLVM or the driver."""

import os
from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, int], None]
"""Called often during long work, with how many pieces are done and how many there are."""


class ToolError(Exception):
    """A tool is missing or has failed; `advice` says what to do about it."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        super().__init__(message, advice)
        self.message = message
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.message}\n  help: {self.advice}" if self.advice else self.message


def cores() -> int:
    """How many processors this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
