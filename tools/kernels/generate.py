"""Writes a random kernel, and beside it the same statements for Python to run.

Python's copy wraps each operation in `held(value, types)`, which gives up on a thread's value where
the documented typing rules allow it to wrap or round. Every other value must be Python's own.
"""

from collections.abc import Iterable
from itertools import product
from random import Random
from typing import NamedTuple

INTEGERS = [f"{letter}{bits}" for letter in "su" for bits in (8, 16, 32, 64)]
FLOATS = ["f16", "f32", "f64"]
TERMS = 4
"""How many elements each input has for a thread."""

_WHOLE = [0, 1, 2, 3, 7, 16, 200, 255, 70000, -1, -3, -128, 2**31 - 1, -(2**31), 3 * 10**9, 2**40]
_NARROW = ("s8", "s16", "u8", "u16")
_REAL = [0.0, 0.5, 1.0, 1.5, -2.0, -0.25, 0.1, 1e10, 65536.0]
_CHOICE = "({1} if {0} else {2})"
_STEPS = {"add.s32": "+", "sub.s32": "-", "mul.lo.s32": "*", "xor.b32": "^", "and.b32": "&"}


class Term(NamedTuple):
    """An expression. `n32` and `n64` are signed types whose value is known not to be negative."""

    kernel: str
    python: str
    types: frozenset[str]
    """Those that a reader could take it to have. `float` is one that has been given no width."""
    literal: bool = False
    narrow: bool = False
    """Whether it is made only of literals and of integers of 8 or 16 bits, and so has no type."""

    @property
    def real(self) -> bool:
        return any(each[0] == "f" for each in self.types)


def _meet(symbol: str, one: str, other: str) -> str:
    """The type of an operator's result, or `none`."""
    pair = {one, other}
    if "none" in pair:
        return "none"
    if symbol == "/" or any(each[0] == "f" for each in pair):
        named = "f64" if "f64" in pair else "f32" if pair & {"f16", "f32"} else "float"
        return "f16" if pair == {"f16"} else named
    bits = max(each[1:] for each in pair)
    if symbol == "-":
        pair = {each.replace("n", "s") for each in pair}
    if any(each[0] == "s" for each in pair):
        return "none" if "u64" in pair else "s64" if "u32" in pair else f"s{bits}"
    return f"u{bits}" if f"u{bits}" in pair else f"n{bits}"


def _met(symbol: str, one: Iterable[str], other: Iterable[str]) -> frozenset[str]:
    found = {_meet(symbol, *pair) for pair in product(one, other)}
    if symbol == "-":  # A literal, or a narrow unsigned value, has no sign to keep.
        found |= {each for each in _met("+", one, other) if each[0] == "u"}
    if symbol in ("&", "%", "max") and "s64" in found and "u32" in {*one, *other}:
        found.add("u32")  # These may drop the sign of one side.
    if symbol in ("&", "%", "max"):
        found |= {each.replace("s", "n") for each in found}
    return frozenset(found)


def _promoted(name: str) -> frozenset[str]:
    return frozenset([{"s8": "s32", "s16": "s32", "u8": "n32", "u16": "n32"}.get(name, name)])


def _applied(form: str, types: Iterable[str], *parts: Term, meeting: bool = True) -> Term:
    """If `meeting`, the parts are converted to the result's type first."""
    types = frozenset(types)
    names = " ".join(sorted(types))
    if names == "float" and form in ("{}", _CHOICE):  # Choosing does not round.
        names = "f64"
    converts = meeting and any(each[0] == "f" for each in types)
    python = form.format(*(f"held({x.python}, '{names}')" if converts else x.python for x in parts))
    kernel = form.format(*(each.kernel for each in parts))
    literal, narrow = all(x.literal for x in parts), all(x.literal or x.narrow for x in parts)
    return Term(kernel, f"held({python}, '{names}')", types, literal, narrow)


class Writer:
    """One kernel, `k(whole, real, x0, x1, x2)`. Row `i` of the first two gets the variable `vi`."""

    def __init__(self, seed: int) -> None:
        self.random = random = Random(seed)
        self.has_floats = random.random() < 0.5
        self.inputs = random.choices(INTEGERS + FLOATS * 2 * self.has_floats, k=3)
        self.constant = random.choice(_WHOLE)
        self.variables: list[Term] = []
        self.statements: list[tuple[str, str]] = []
        for _ in range(random.randint(2, 4)):
            random.choice([self._plain, self._plain, self._branch, self._loop, self._asm])()

    def source(self) -> str:
        """The kernel's file."""
        arrays = "".join(f", x{i}: Array[{each}, 2]" for i, each in enumerate(self.inputs))
        lines = ['t = sreg("%tid.x")']
        lines += [line for text, _ in self.statements for line in text.splitlines()]
        for row, each in enumerate(self.variables):
            lines += [f"whole[{row}, t] = s64(v{row})"] * (not each.real)
            lines += [f"real[{row}, t] = v{row}"]
        head = f"import math\nfrom ptxtool import *\nC = {self.constant}\n@kernel\n"
        head += f"def k(whole: Array[s64, 2], real: Array[f64, 2]{arrays}):\n"
        return head + "".join(f"    {line}\n" for line in lines)

    def _literal(self) -> Term:
        random = self.random
        if self.has_floats and random.random() < 0.35:
            text = f"({random.choice(_REAL)})"
            return Term(text, text, frozenset(["float"]), True)
        text, value = random.choice([("C", self.constant), *((f"({x})", x) for x in _WHOLE)])
        types = ["s32"] if value < 0 else ["n32"] if value < 2**31 else ["n64"]
        return Term(text, text, frozenset(types + ["u32"] * (2**31 <= value < 2**32)), True)

    def _leaf(self, counter: bool) -> Term:
        random = self.random
        which = random.randrange(len(self.inputs))
        counted = ["j", "j", f"(j - 1) % {TERMS}"] * 4 * counter
        columns = [*range(-1, TERMS), f"(t - 2) % {TERMS}", *counted]
        column = random.choice(columns)
        leaves = [(f"x{which}[t, {column}]", _promoted(self.inputs[which]))] * 6
        leaves += [("t", {"n32"}), ("len(x0)", {"n64"})]
        leaves += [(each.kernel, each.types) for each in self.variables[-2:]]
        text, types = random.choice(leaves)
        if counter and random.random() < 0.15:
            return Term("j", "j", frozenset(["n32"]), True)
        narrow = text.startswith("x") and self.inputs[which] in _NARROW
        return Term(text, text, frozenset(types), narrow=narrow)

    def _term(self, depth: int, counter: bool = False) -> Term:
        """Any expression but a literal."""
        while (found := self._any(depth, counter)).literal or "none" in found.types:
            pass
        return found

    def _any(self, depth: int, counter: bool) -> Term:
        random = self.random
        if not depth:
            return self._literal() if random.random() < 0.3 else self._leaf(counter)
        a, b = self._term(depth - 1, counter), self._any(random.randrange(depth), counter)
        kind = random.random()
        if kind < 0.55:
            return self._binary(*random.sample([a, b], 2))
        if kind < 0.65:
            return self._test(a, b)
        if kind < 0.78:
            return self._chosen(self._test(a, self._literal()), b, self._any(0, counter))
        return self._unary(a)

    def _binary(self, a: Term, b: Term, symbols: str = "") -> Term:
        random, real = self.random, a.real or b.real
        symbols = symbols or "+ + - * // % min max" + " /" * self.has_floats + " & | ^ << >>"
        symbol = random.choice([x for x in symbols.split() if not (real and x[0] in "&|^<>")])
        if "none" in (types := _met(symbol, a.types, b.types)):
            a, b = (x if x.literal else self._cast("s64", x) for x in (a, b))
            types = _met(symbol, a.types, b.types)
        if symbol in ("<<", ">>"):
            return _applied(f"({{}} {symbol} ({{}} & 31))", a.types | (b.types & {"none"}), a, b)
        if symbol in ("/", "//", "%"):
            b = _applied("({} or 4)", b.types | _met("+", b.types, ["n32"]), b, meeting=False)
            types |= _met(symbol, a.types, b.types)
        if symbol in ("&", "%", "//", "min") and all(x.literal or x.narrow for x in (a, b)):
            types |= {each.replace("64", "32") for each in types if each[0] in "sn"}  # It shrinks.
        form = f"{symbol}({{}}, {{}})" if symbol[0] == "m" else f"({{}} {symbol} {{}})"
        found = _applied(form, types, a, b)
        if symbol == "//" and real:  # Python itself rounds a huge quotient twice.
            return found._replace(python=f"held({found.python}, 's32')")
        if symbol == "*" and real:  # It may be fused with a later sum, and so never rounded.
            return found._replace(python=f"unrounded({found.python}, {a.python}, {b.python})")
        return found

    def _test(self, a: Term, b: Term) -> Term:
        symbol = self.random.choice(["<", "<=", "==", "!=", ">", ">="])
        form = f"({{}} {symbol} {{}})"
        if not (a.real or b.real):
            found = _applied(form, ["n32"], a, b)
        else:
            found = _applied(form, _met("+", a.types, b.types), a, b)
            found = found._replace(python=f"int({found.python})")
        return found._replace(types=frozenset(["n32"] + ["none"] * ("none" in a.types | b.types)))

    def _chosen(self, test: Term, a: Term, b: Term) -> Term:
        found = _applied(_CHOICE, _met("+", a.types, b.types), test, a, b)
        narrow = {"f16"} & (a.types | b.types)  # A literal that it holds leaves it as it is.
        return found._replace(types=found.types | narrow | (test.types & {"none"}))

    def _cast(self, name: str, a: Term) -> Term:
        inner = f"int({a.python})" if name[0] != "f" else a.python
        types = _promoted(name) | (a.types & {"none"})
        if any(each[0] in "nu" for each in a.types):  # It may still be known not to be negative.
            types |= {each.replace("s", "n") for each in types}
        return Term(
            f"{name}({a.kernel})", f"held({inner}, '{name}')", types, narrow=name in _NARROW
        )

    def _unary(self, a: Term) -> Term:
        random = self.random
        signed = frozenset(each.replace("n", "s") for each in a.types)
        natural = frozenset(each.replace("s", "n") for each in a.types)
        choices = [
            self._cast(random.choice(INTEGERS + FLOATS * self.has_floats), a),
            _applied("(-{})", signed, a),
            _applied("abs({})", natural, a),
            _applied("(not {})", ["n32"], a, meeting=False),
        ]
        if a.real:
            name = random.choice(["int", "math.floor", "math.ceil"])
            choices += [_applied(f"{name}({{}})", ["s64"], a)] * 2
        else:
            choices += [_applied("(~+{})", signed, a), _applied("({} ** 2)", a.types, a)]
            choices += [_applied("float({})", ["float"], a)] * self.has_floats
        return random.choice(choices)

    def _add(self, form: str, types: frozenset[str], *parts: Term) -> None:
        name = f"v{len(self.variables)}"
        kernel, python = (
            form.format(*each, v=name) for each in zip(*(x[:2] for x in parts), strict=True)
        )
        self.statements.append((kernel, python))
        self.variables.append(Term(name, name, types))

    def _plain(self) -> None:
        value = self._term(self.random.randint(1, 3))
        self._add("{v} = {}", value.types, value)

    def _branch(self) -> None:
        test, a, b = self._term(1), self._any(0, False), self._any(self.random.randrange(2), False)
        types = self._chosen(test, a, b).types
        if "none" not in types:
            a, b = (_applied("{}", types, each) for each in (a, b))
            self._add("{v} = {1}\nif {0}:\n    {v} = {2}", types, test, a, b)
        else:
            self._plain()

    def _loop(self) -> None:
        random, start = self.random, self._any(0, False)
        term = self._term(random.randrange(2), counter=True)
        symbols = ["+", "+", "-", "*", "max", "min"] + ["^"] * (not (start.real or term.real))
        symbol, types = random.choice(symbols), start.types
        for _ in range(3):
            types |= _met(symbol, types, term.types)
            types |= _met("+", types, types)
        if "none" in types or ("u64" in types and types & {"s32", "s64"}):
            return self._plain()
        if term.real:
            types = frozenset(each for each in types if each[0] == "f")
        name = f"v{len(self.variables)}"
        step = self._binary(Term(name, name, types), term, symbol)
        items = f"range({random.choice([TERMS, f'{TERMS - 1}, -1, -1', f'1, {TERMS}, 2'])})"
        heads = [items, f"unroll({items})", f"tuple({items})", f"range(t % {TERMS + 1})"]
        form = f"{{v}} = {{}}\nfor j in {random.choice(heads)}:\n    {{v}} = {{}}"
        return self._add(form, types, _applied("{}", types, start), step)

    def _asm(self) -> None:
        """Statements that write their results before they have read all of their inputs."""
        random = self.random
        inputs = [self._cast("s32", self._term(random.randrange(2))) for _ in range(3)]
        known, lines, steps = [2, 3, 4], [], []
        for target in [0, 1, *random.choices([0, 1, 2, 3], k=random.randrange(3))]:
            (opcode, symbol), a, b = random.choice([*_STEPS.items()]), *random.choices(known, k=2)
            lines.append(f"{opcode} ${target}, ${a}, ${b};")
            steps.append((target, symbol, a, b))
            known.append(target)
        test, kept = self._test(self._leaf(False), self._literal()), random.randrange(3)
        guard = f", predicate={test.kernel}, otherwise=5" * (guarded := random.random() < 0.4)
        first, *rest = (each.kernel for each in inputs)
        call = f'"{" ".join(lines)}", {", ".join(rest)}, returns=(s32, s32), inout={first}{guard}'
        given = f"[5, 5, {', '.join(each.python for each in inputs)}]"
        python = f"stepped({given}, {steps} if {test.python if guarded else True} else [])"
        self._add(
            f"{{v}} = {{}}[{kept}]",
            _promoted("s32"),
            Term(f"inline_ptx({call})", python, frozenset()),
        )
