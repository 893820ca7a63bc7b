"""PTX text to IR."""

from ptxtool.diagnostics import Diagnostic, Source
from ptxtool.ir import Module, Statement
from ptxtool.parser.driver import Driver
from ptxtool.parser.encoding import decode, encode_like, split_modules, starts_as_ptx
from ptxtool.parser.fast_path.instructions import READERS
from ptxtool.parser.lookalikes import mend

__all__ = [
    "decode",
    "encode_like",
    "forget_texts",
    "parse",
    "parse_statements",
    "split_modules",
    "starts_as_ptx",
]


def parse(source: Source) -> tuple[Module, list[Diagnostic]]:
    """A module and its syntax errors. Statements that cannot be read are left out."""
    driver, found = _driver(source, "module")
    statements = driver.run()
    return Module(statements, driver.source, frozenset(driver.unread)), found + driver.diagnostics


def parse_statements(
    source: Source, placeholders: bool = True
) -> tuple[list[Statement], list[Diagnostic]]:
    """The inside of a function's body. With `placeholders`, `$N` is a `Placeholder`."""
    driver, found = _driver(source, "body", placeholders)
    statements = driver.run()
    return statements, found + driver.diagnostics


def forget_texts() -> None:
    """Drop the spellings and operands that are kept to read the next file sooner."""
    for reader in READERS.values():
        reader.trim(0)


def _driver(
    source: Source, start: str, placeholders: bool = False
) -> tuple[Driver, list[Diagnostic]]:
    if source.text.isascii():
        return Driver(source, start, placeholders=placeholders), []
    mended, found = mend(source)
    return Driver(mended, start, placeholders=placeholders), found
