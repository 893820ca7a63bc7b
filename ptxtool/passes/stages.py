"""Work that pauses between its stages, so that many files can go through each stage together.

A processor runs the same code faster the second time, and a small file is not enough to keep it in
one stage for long.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeAlias, TypeVar

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")

Staged: TypeAlias = Generator[None, None, _Result]
"""It yields after each stage, and returns its result."""


def handfuls(keys: Iterable[_Key], cost: Callable[[_Key], int], most: int) -> Iterator[list[_Key]]:
    """The keys in order, in lists that each end once their costs add up to `most`."""
    handful, total = [], 0
    for key in keys:
        handful.append(key)
        total += cost(key)
        if total >= most:
            yield handful
            handful, total = [], 0
    if handful:
        yield handful


def together(jobs: dict[_Key, Staged[_Result]]) -> dict[_Key, _Result]:
    """Each job's result. All of them take one stage before any takes the next."""
    results: dict[_Key, _Result] = {}
    waiting = dict(jobs)
    while waiting:
        for key, job in list(waiting.items()):
            try:
                next(job)
            except StopIteration as end:
                results[key] = end.value
                del waiting[key]
    return results


def finish(job: Staged[_Result]) -> _Result:
    """One job's result."""
    return together({None: job})[None]
