"""Words for a token that fits nowhere: what was expected, or better, what was probably meant."""

import re
import unicodedata

from ptxtool import ir
from ptxtool.diagnostics import Diagnostic, Source, Span, listing, nearest
from ptxtool.parser import rules
from ptxtool.parser.lexer import Token, starts_line
from ptxtool.parser.tables import KEYWORDS

_TERMS = {
    "NAME": "a name",
    "INTEGER": "a number",
    "FLOAT": "a number",
    "STRING": "a string in double quotes",
    "TYPE": "a type",
    "SPACE": "a state space",
}
_NONTERMINALS = {
    "_body_item": "a statement",
    "_module_item": "a directive",
    "_operand": "an operand",
    "_initialiser": "a value",
    "parameter": "a parameter, such as `.param .u64 p`",
    "_term": "a constant",
    "TYPE": "a type",
}

_HINTS = [
    # The statement so far with blanks between its tokens, then the token; a message; advice.
    (r"\.version .*", "a version is two numbers", "write it as `.version 8.0`"),
    (r".*\[ \S+ -", "an offset is always added", "write a negative one as `[base+-4]`"),
    (r".*\[ \d\S* \+ [%a-zA-Z_$].*", "the register comes first in an address", "write `[base+4]`"),
    (r"[^.].* \[ \[", "an address cannot hold another", "load the pointer with `ld` first"),
    (r"[^.].* generic \(", "`generic()` is for initialisers only", "use `cvta` in code"),
    (r".* - 0[fF]\w{8}", "a `0f` constant cannot be negated", "set its sign bit instead"),
    (r".* 0[fF]\w{8} [-+*/]", "a `0f` constant cannot be used in an expression", None),
    (r".* (=|= \{) \".*", "PTX has no string initialisers", "list the bytes: `{104, 105, 0}`"),
    (r".*\.[bsuf]\d+ \.align", "`.align` comes before the type", "write `.align 4 .b8 name`"),
    (r"\..* [\[<] \S+ [-+*/]", "a size must be a plain number, not an expression", None),
    (r"\.pragma [a-z].*", "a pragma is a string", 'write it in quotes: `.pragma "nounroll";`'),
    (r".*\.(reg|[bsuf]\d+) WARP_SZ", "`WARP_SZ` is a constant and cannot be declared", None),
    (r".*\.func .* \.(max|req|min|expl|blocks)\w+", "only an `.entry` takes this directive", None),
    (r".*\.entry .* \.(noreturn|abi_\w+)", "only a `.func` takes this directive", None),
    (r"(@ (! )?\S+ )?\w+( \.\S+)+ :", "modifiers are qualified with `::`, not `:`", None),
    (r"(@ (! )?\S+ )?\w+( \.\S+)* \.", "there is a `.` with no modifier after it", None),
    (r"@ (! )?\S+ \{", "a guard covers one instruction, not a block", "branch over the block"),
    (
        r"(@ (! )?\S+ )?call .*",
        "this is not the form of a call",
        "write `call (r), f, (a, b);`",
    ),
    (r";", "there is no statement before this `;`", "remove it"),
    (r"\.(loc|file) .*", None, 'write `.file 1 "path"` and `.loc FILE LINE COLUMN`'),
]

_PREPROCESSOR = re.compile(r"#\s*(include|define|undef|if|ifdef|ifndef|elif|else|endif|pragma)\b")


def explain(
    source: Source, before: list[Token], token: Token, expected: list[str]
) -> tuple[Diagnostic, bool]:
    """The diagnostic, and whether it is certain enough that no repair should be looked for."""
    span = Span(source, token.start, token.end)
    if lexical := _lexical(source, before, token):
        return lexical, True
    if typo := _keyword(span, token, expected):
        return typo, not starts_line(source.text, token.start) or not before
    message = f"expected {_expectation(expected)}, but found `{token.text[:40]}`"
    words = [each.text[:40] for each in [*before[:6], *before[6:][-6:], token]]
    for pattern, special, advice in _HINTS:
        if re.fullmatch(pattern, " ".join(words)):
            certain = "call" not in pattern and not (
                before and starts_line(source.text, token.start)
            )
            return Diagnostic(rules.SYNTAX, span, special or message, advice), certain
    return Diagnostic(rules.SYNTAX, span, message), False


def _lexical(source: Source, before: list[Token], token: Token) -> Diagnostic | None:
    """A stray character, or a number that is badly spelt."""
    span = Span(source, token.start, token.end)
    if token.kind == "UNCLOSED":
        opening = span._replace(end=token.start + 2)
        return Diagnostic(rules.UNEXPECTED_END, opening, "this comment is never closed", "add `*/`")
    if directive := _PREPROCESSOR.match(source.text, token.start):
        return Diagnostic(
            rules.PREPROCESSOR,
            span._replace(end=directive.end()),
            f"`#{directive[1]}` needs the C preprocessor, which ptxas does not run",
            "expand the file first: `cpp -P in.ptx out.ptx`",
        )
    if token.text == "#":
        return Diagnostic(rules.SYNTAX, span, "unexpected `#`", "a comment begins with `//`")
    if token.text == '"':
        return Diagnostic(rules.SYNTAX, span, "this string is never closed")
    if token.kind == "MARK" and token.text and not "!" <= token.text <= "~":
        name = unicodedata.name(token.text, "a control character").lower()
        message = f"U+{ord(token.text):04X} ({name}) is allowed only in comments"
        if "\udc80" <= token.text <= "\udcff":
            byte = f"the byte 0x{ord(token.text) & 0xFF:02X}"
            message = f"{byte}, which is neither ASCII nor UTF-8, is allowed only in comments"
        return Diagnostic(rules.STRAY_CHARACTER, span, message)
    last = before[-1] if before else token
    if (
        last.end == token.start
        and last.text[:1].isdigit()
        and token.text[:1].replace("_", "a").isalnum()
    ):
        number = span._replace(start=last.start)
        return Diagnostic(
            rules.BAD_CONSTANT,
            number,
            f"`{number.text[:40]}` is not a number",
            "a leading `0` means octal, the only suffix is `U`, "
            "and `0f` and `0d` take exactly 8 and 16 hexadecimal digits",
        )
    return None


def _keyword(span: Span, token: Token, expected: list[str]) -> Diagnostic | None:
    """A directive or type that is misspelt, or that cannot stand here."""
    if token.kind != "WORD" or "WORD" in expected:
        return None
    if "TYPE" in expected and (type_ := ir.TYPES.get(token.text[1:])):
        message = f"`{token.text}` is only for instructions: nothing can be declared with it"
        return Diagnostic(rules.SYNTAX, span, message, f"declare it `.b{max(type_.bits, 8)}`")
    choices = [word for word, kind in KEYWORDS.items() if kind in expected and word[0] == "."]
    if close := nearest(token.text[:40], choices):
        message = f"expected {_expectation(expected)}, but found `{token.text[:40]}`"
        return Diagnostic(rules.SYNTAX, span, message, f"did you mean `{close}`?")
    return None


def _expectation(expected: list[str]) -> str:
    """The symbols that would fit, in a few words."""
    for symbol, words in _NONTERMINALS.items():
        if symbol in expected:
            return words
    marks = [mark for mark in ",;])}>{(:" if KEYWORDS[mark] in expected]
    if "OPERATOR" in expected:
        marks = [mark for mark in marks if mark in ",;"]
    terms = dict.fromkeys(_TERMS[kind] for kind in expected if kind in _TERMS)
    keywords = [word for word, kind in KEYWORDS.items() if kind in expected]
    return " or ".join(terms) or listing(marks or keywords, most=5) or "a modifier"
