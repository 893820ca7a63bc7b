"""The output formats of `check`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence

from ptxtool.api.records import Place, Record
from ptxtool.cli.text import printable


def _full(records: Sequence[Record]) -> None:
    if records:
        from ptxtool.cli.excerpts import show

        show(records, sys.stdout)


def _concise(records: Sequence[Record]) -> None:
    for each in records:
        where = f"{each.place.file}:{each.place.line}:{each.place.column}"
        print(printable(f"{where}: {each.severity}[{each.code}] {each.name}: {each.message}"))


def _extent(place: Place) -> dict[str, int]:
    return {key: getattr(place, key) for key in ("line", "column", "end_line", "end_column")}


def as_json(record: Record) -> dict[str, object]:
    """A finding with the fields that `--format json` promises."""
    return {
        "file": record.place.file,
        **_extent(record.place),
        "code": record.code,
        "name": record.name,
        "severity": record.severity,
        "message": record.message,
        "help": record.help,
        "fix": [{**_extent(place), "text": text} for place, text in record.fix] or None,
    }


def _json(records: Sequence[Record]) -> None:
    import json

    rows = ",\n".join("  " + json.dumps(as_json(each)) for each in records)
    print(f"[\n{rows}\n]" if rows else "[]")


FORMATS: dict[str, Callable[[Sequence[Record]], None]] = {
    "full": _full,
    "concise": _concise,
    "json": _json,
}
