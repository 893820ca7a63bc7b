"""PTX text to IR."""

from ptxtool.diagnostics import Diagnostic, Source
from ptxtool.ir import Module, Statement
from ptxtool.parser.driver import Driver
from ptxtool.parser.encoding import decode

__all__ = ["decode", "parse", "parse_statements"]


def parse(source: Source) -> tuple[Module, list[Diagnostic]]:
    """A module and its syntax errors. Statements that cannot be read are left out."""
    driver = Driver(source, "module")
    statements = driver.run()
    return Module(statements, source, frozenset(driver.unread)), driver.diagnostics


def parse_statements(source: Source) -> tuple[list[Statement], list[Diagnostic]]:
    """The inside of a function's body, in which `$N` is a `Placeholder`."""
    driver = Driver(source, "body")
    return driver.run(), driver.diagnostics
