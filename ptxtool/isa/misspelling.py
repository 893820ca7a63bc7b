"""Says why a spelling fits no form, and what would."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ptxtool.diagnostics import Rule, listing, nearest
from ptxtool.ir import TYPES
from ptxtool.isa import rules
from ptxtool.isa.condition import Facts, describe_witness
from ptxtool.isa.form import Constraint, Form, Place
from ptxtool.isa.mismatch import Mismatch
from ptxtool.isa.spelling import open_places, placings, readings, significant
from ptxtool.isa.table import forms_of, instruction_names, name_of


def _dotted(words: Iterable[str]) -> str:
    return listing(f".{word}" for word in dict.fromkeys(words))


def misspelling(spelling: str) -> Mismatch:
    """The most likely mistake in a spelling that has no reading."""
    words = spelling.split(".")
    name = name_of(spelling)
    if found := _wrong_case(words) or _incomplete_name(name, words):
        return found
    if name is None:
        return _unknown_instruction(words)
    modifiers = words[name.count(".") + 1 :]
    for form, facts in placings(name, modifiers):
        broken = next(c for c in form.constraints if not c.about_operands and c.broken(facts))
        return broken_constraint(spelling, form, facts, broken)
    return _unknown_modifier(name, words) or _nearest_form(name, words)


def _wrong_case(words: list[str]) -> Mismatch | None:
    """Only the case of letters is wrong, which has one possible meaning."""
    lower = ".".join(words).lower()
    name = name_of(lower)
    if name is None:
        return None
    known = {word.lower(): word for form in forms_of(name) for word in form.vocabulary}
    right = [word if word in known.values() else word.lower() for word in words]
    spelling = ".".join(known.get(word, word) for word in right)
    if spelling == ".".join(words) or not readings(spelling):
        return None
    rule = rules.UNKNOWN_MODIFIER if words[0].islower() else rules.UNKNOWN_INSTRUCTION
    message = f"`{'.'.join(words)}` is in the wrong case"
    return Mismatch(rule, message, f"write `{spelling}`", replacement=spelling)


def _relatives(opcode: str) -> list[str]:
    return [name for name in instruction_names() if name.partition(".")[0] == opcode]


def _incomplete_name(name: str | None, words: list[str]) -> Mismatch | None:
    """A word of the name is left out or misplaced, as in `mul.s32` or `mul.s32.lo`."""
    missing = []
    for other in _relatives(words[0]):
        parts, rest = other.split("."), list(words)
        absent = [part for part in parts if part not in words]
        for part in parts:
            if part in rest:
                rest.remove(part)
        spelling = ".".join(parts + rest)
        if other == name or len(absent) > 1 or not readings(spelling):
            continue
        if not absent:
            message = f"the words of `{other}` must stand together, and first"
            help = f"write `{spelling}`"
            return Mismatch(rules.MODIFIER_CONFLICT, message, help, replacement=spelling)
        missing.append((absent[0], spelling))
    # Another instruction that happens to fit is no explanation of a modifier that is misused.
    if not missing or (name and len(missing) == 1 and _closest(name, words).cost < 2):
        return None
    message = f"`{'.'.join(words)}` needs {_dotted(word for word, _ in missing)}"
    return Mismatch(rules.MISSING_MODIFIER, message, f"for example `{missing[0][1]}`")


def _unknown_instruction(words: list[str]) -> Mismatch:
    relatives = _relatives(words[0])
    if not relatives:
        close = nearest(words[0], {name.partition(".")[0] for name in instruction_names()})
        message = f"there is no instruction `{words[0]}`"
        help = close and f"did you mean `{close}`?"
        return Mismatch(rules.UNKNOWN_INSTRUCTION, message, help, word=0)
    written = ".".join(words[: min(name.count(".") for name in relatives) + 1])
    close = nearest(written, relatives) if written != words[0] else None
    help = f"did you mean `{close}`?" if close else f"there are {listing(relatives, 'and')}"
    return Mismatch(rules.UNKNOWN_INSTRUCTION, f"there is no instruction `{written}`", help)


def _unknown_modifier(name: str, words: list[str]) -> Mismatch | None:
    """A modifier that no form of the instruction has."""
    forms = forms_of(name)
    known = dict.fromkeys(v for form in forms for place in form.places for v in place.values)
    for index, word in list(enumerate(words))[name.count(".") + 1 :]:
        if word in known or (word not in TYPES and any(word in form.tolerated for form in forms)):
            continue
        if word in TYPES:
            types = _dotted(each for each in known if each in TYPES)
            help = f"it takes {types}" if types else "it takes no type"
            message = f"`{name}` does not take the type `.{word}`"
            return Mismatch(rules.INSTRUCTION_TYPE, message, help, word=index)
        longer = [other for other in _relatives(words[0]) if other.startswith(f"{name}.")]
        choices = [*known, *(other[len(name) + 1 :].partition(".")[0] for other in longer)]
        others = _dotted(each for each in choices if each not in TYPES)
        help = f"it takes {others}" if others else "remove it"
        if close := nearest(word, choices):
            help = f"did you mean `.{close}`?"
        message = f"`{name}` has no modifier `.{word}`"
        return Mismatch(rules.UNKNOWN_MODIFIER, message, help, word=index)
    return None


class _Attempt(NamedTuple):
    """How nearly a form fits. `extra` holds the indices of the words that found no place."""

    cost: int
    form: Form
    filled: dict[int, str]
    extra: list[int]
    missing: list[Place]


def _attempt(form: Form, words: list[str]) -> _Attempt:
    first = form.name.count(".") + 1
    filled: dict[int, str] = {}
    extra = []
    kept = significant(form, words[first:][:64])
    for index, word in list(enumerate(words))[first:]:
        if kept[:1] == [word]:
            del kept[0]
            place = next(open_places(form, word, filled), None)
            if place is None:
                extra.append(index)
            else:
                filled[place] = word
    missing = [p for i, p in enumerate(form.places) if not p.optional and i not in filled]
    # People are surer of their types than of their other modifiers.
    cost = sum(2 if words[index] in TYPES else 1 for index in extra)
    cost += sum(2 if place.values[0] in TYPES else 1 for place in missing)
    return _Attempt(cost, form, filled, extra, missing)


def _closest(name: str, words: list[str]) -> _Attempt:
    return min((_attempt(form, words) for form in forms_of(name)), key=lambda each: each.cost)


def _nearest_form(name: str, words: list[str]) -> Mismatch:
    """Every modifier is one of the instruction's, but no form has them all and no others."""
    spelling = ".".join(words)
    _, form, filled, extra, missing = _closest(name, words)
    if not extra and not missing:
        return Mismatch(rules.MODIFIER_CONFLICT, f"`{name}` has too many modifiers")
    if not extra:
        wanted = missing[0].values
        rule = rules.INSTRUCTION_TYPE if wanted[0] in TYPES else rules.MISSING_MODIFIER
        replacement = None
        if len(missing) == len(wanted) == 1 and wanted[0] == "aligned":
            replacement = _with_word(form, words, wanted[0])
        message = f"`{spelling}` needs {_dotted(wanted)}"
        return Mismatch(rule, message, f"the form is `{form}`", replacement=replacement)
    index = extra[0]
    word, rest = words[index], ".".join(words[:index] + words[index + 1 :])
    if word not in TYPES and word in words[:index] and not missing:
        message = f"`.{word}` is written twice"
        return Mismatch(rules.MODIFIER_CONFLICT, message, "remove it", word=index, replacement="")
    for place, other in filled.items():
        if word not in TYPES and word in form.places[place].values and word != other:
            message = f"`.{word}` cannot be combined with `.{other}`"
            return Mismatch(rules.MODIFIER_CONFLICT, message, "keep one of them", word=index)
    rule = rules.INSTRUCTION_TYPE if word in TYPES else rules.MODIFIER_CONFLICT
    help = f"here it takes {_dotted(missing[0].values)}" if missing else f"the form is `{form}`"
    return Mismatch(rule, f"`.{word}` does not go with `{rest}`", help, word=index)


def _with_word(form: Form, words: list[str], word: str) -> str:
    at = words.index("sync") + 1 if "sync" in words else form.name.count(".") + 1
    return ".".join([*words[:at], word, *words[at:]])


def _rule_of(broken: Constraint) -> Rule:
    """The rule that a broken constraint is reported under."""
    if any(atom[0] != "." and ":" in atom.removeprefix("is:") for atom in broken.subject.atoms()):
        return rules.OPERAND_KIND
    if broken.about_operands:
        return rules.OPERAND_COUNT
    return rules.MISSING_MODIFIER if broken.required else rules.MODIFIER_CONFLICT


def broken_constraint(spelling: str, form: Form, facts: Facts, broken: Constraint) -> Mismatch:
    """What a `require` or `forbid` line has against an instruction."""
    places = {place.name: place.values for place in form.places}
    condition, reason = broken.line.condition, broken.line.reason
    causes = condition.witnesses(facts) if condition else []
    given = " and ".join(map(describe_witness, causes))
    if broken.required:
        subject = f"`{form.name}` with {given}" if given else f"`{spelling}`"
        message = f"{subject} needs {broken.subject.describe(places)}"
    else:
        causes = broken.subject.witnesses(facts)
        what = " together with ".join(map(describe_witness, causes))
        if condition and not given:
            given = condition.describe(places)
        message = f"`{form.name}` cannot have {what or broken.subject.describe(places)}"
        message += f" with {given}" if given else ""
    words = spelling.split(".")
    blamed = [words.index(cause[1:]) for cause in causes if cause[0] == "." and cause[1:] in words]
    return Mismatch(_rule_of(broken), message, reason, word=blamed[-1] if blamed else None)
