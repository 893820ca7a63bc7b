"""C++ text as tokens."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ptxtool.embedded.statement import UNKNOWN

COMMENT = r"/\*.*?(?:\*/|\Z)|//(?:\\\r\n|\\.|[^\r\n])*+"
_RAW_STRING = r'R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)'
_PLAIN_STRING = r'"(?:[^"\\\r\n]++|\\\r\n|\\.)*+"?'
STRING = rf"(?:u8|[uUL])?(?:{_RAW_STRING}|{_PLAIN_STRING})"
CHARACTER = r"'(?:\\.|[^'\\\r\n]){1,8}'"
NUMBER = r"\d(?:'?[\w.])*+"
_PLAIN = r"(?:[^()\"'/\#\\\r\n]++)"
_PATTERN = rf"""(?:[^\S\r\n]++|\\(?:\r\n?|\n)|{COMMENT})*+
    (?: (?P<string>{STRING})
      | (?P<group>GROUP)
      | (?P<word>[A-Za-z_${UNKNOWN}][\w${UNKNOWN}]*+)
      | (?P<number>{NUMBER})
      | (?P<newline>[\r\n]+)
      | (?P<mark>{CHARACTER}|&&|\|\||[<>=!]=|->|\#\#|\.\.\.|.)
      | \Z )"""
_TOKEN, _TOKEN_OR_GROUP = (
    re.compile(_PATTERN.replace("GROUP", group), re.VERBOSE | re.DOTALL)
    for group in ("(?!)", rf'(?<=")\((?:{_PLAIN}|\({_PLAIN}?\))*+\)')
)
_COMMENT = re.compile(COMMENT, re.DOTALL)
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")


class CppToken(NamedTuple):
    """A `string`, `word`, `number` or `mark`. It is `spaced` if blanks or a comment precede it."""

    kind: str
    text: str
    start: int
    spaced: bool = False

    @property
    def end(self) -> int:
        """The offset after it."""
        return self.start + len(self.text)


class Directive(NamedTuple):
    """A preprocessor line: the word after `#`, the rest, and the offset of the line's end."""

    name: str
    tokens: list[CppToken]
    end: int


def tokens(
    text: str, start: int = 0, end: int | None = None, groups: bool = False
) -> Iterator[CppToken | Directive]:
    """The tokens and directives of a stretch, without comments and line ends.

    With `groups`, the plain value of an asm operand is one `group` token, with its parentheses.
    That halves the tokens of matrix instructions, which have a hundred operands each.
    """
    directive: list[CppToken] | None = None
    fresh = True
    for found in (_TOKEN_OR_GROUP if groups else _TOKEN).finditer(
        text, start, len(text) if end is None else end
    ):
        kind = found.lastgroup
        if kind is None or kind == "newline":
            if directive is not None:
                at = found.start(kind) if kind else found.end()
                yield Directive(directive[0].text if directive else "", directive[1:], at)
            directive, fresh = None, True
            continue
        at = found.start(kind)
        token = CppToken(kind, found[kind], at, fresh or at > found.start())
        if directive is not None:
            directive.append(token)
        elif fresh and token.text == "#":
            directive = []
        else:
            yield token
        fresh = False


def code(text: str, start: int = 0, end: int | None = None) -> list[CppToken]:
    """The tokens of a stretch that are in no directive."""
    return [each for each in tokens(text, start, end) if isinstance(each, CppToken)]


def tokens_and_comments(text: str) -> Iterator[CppToken]:
    """Every token, those of directives too, with each `comment` in its place."""
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup
        start = found.start(kind) if kind else found.end()
        for comment in _COMMENT.finditer(text, found.start(), start):
            yield CppToken("comment", comment[0], comment.start())
        if kind and kind != "newline":
            yield CppToken(kind, found[kind], start)


def unclosed_comment(text: str) -> int | None:
    """Where a `/*` stands that hides the rest of the text."""
    if text.rfind("/*") <= text.rfind("*/"):
        return None
    last = deque(tokens_and_comments(text), 1)[0]
    return last.start if last.text.startswith("/*") and not last.text.endswith("*/") else None


def spelt(items: list[CppToken]) -> str:
    """Tokens as text, with a blank where any stood between two."""
    return "".join(" " * each.spaced + each.text for each in items).lstrip()


def split(items: list[CppToken], separator: str) -> list[list[CppToken]]:
    """The tokens between the separators that no bracket encloses."""
    parts: list[list[CppToken]] = [[]]
    depth = 0
    for token in items:
        depth += (token.text in _OPENERS) - (token.text in _CLOSERS)
        if token.text == separator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def until(tokens: list[CppToken], start: int, stops: tuple[str, ...]) -> list[CppToken]:
    """The tokens from `start` to a stop, or to the bracket that closes around them; 200 at most."""
    depth = 0
    taken = tokens[start : start + 200]
    for index, token in enumerate(taken):
        depth += (token.text in _OPENERS) - (token.text in _CLOSERS)
        if depth < 0 or (depth == 0 and token.text in stops):
            return taken[:index]
    return taken


def partners(items: list[CppToken]) -> dict[int, int]:
    """For the index of each opening bracket, that of its closing one, or else of the last token."""
    found, opened = {}, []
    for index, token in enumerate(items):
        if token.text in _OPENERS:
            opened.append(index)
        elif token.text in _CLOSERS and opened:
            found[opened.pop()] = index
    return found | dict.fromkeys(opened, len(items) - 1)
