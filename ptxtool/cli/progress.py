"""A progress bar for work that turns out to be long, on a terminal only."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ptxtool.toolchain import Progress

if TYPE_CHECKING:
    import rich.progress

_PATIENCE_SECONDS = 0.7
_REDRAW_SECONDS = 0.1


class _Bar:
    """Draws when it is told of progress; it has no thread, so the work may fork."""

    def __init__(self, description: str) -> None:
        self.description = description
        self.due = time.monotonic() + _PATIENCE_SECONDS
        self.display: rich.progress.Progress | None = None

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() >= self.due:
            display = self.display or self._start()
            display.update(display.task_ids[0], completed=done, total=total, refresh=True)
            self.due = time.monotonic() + _REDRAW_SECONDS

    def _start(self) -> rich.progress.Progress:
        from rich import progress

        from ptxtool.cli.excerpts import console_for

        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
        self.display = progress.Progress(
            self.description,
            *columns,
            console=console_for(sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.display.add_task("")
        self.display.start()
        return self.display


@contextmanager
def progress_bar(description: str) -> Iterator[Progress | None]:
    """What to report progress to, or None off a terminal. The bar leaves no trace."""
    bar = _Bar(description) if sys.stderr.isatty() else None
    try:
        yield bar
    finally:
        if bar and bar.display:
            bar.display.stop()
