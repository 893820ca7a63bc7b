"""Words what a `require`, `forbid` or `together` line has against an instruction."""

from __future__ import annotations

from collections.abc import Sequence

from ptxtool.diagnostics import Rule
from ptxtool.ir import TYPES
from ptxtool.isa import rules
from ptxtool.isa.condition import Condition, Facts, describe_witness
from ptxtool.isa.form import Form, Pattern
from ptxtool.isa.lines import Constraint
from ptxtool.isa.mismatch import Mismatch


def _names_types(condition: Condition) -> bool:
    words = (word for atom in condition.atoms() for word in atom.rpartition("=")[2].split("|"))
    return all(word[1:] in TYPES or word.endswith("type") for word in words)


def _rule_of(broken: Constraint) -> Rule:
    """The rule that a broken constraint is reported under."""
    if any(atom[0] != "." and ":" in atom.removeprefix("is:") for atom in broken.subject.atoms()):
        return rules.OPERAND_KIND
    if broken.operand_atoms:
        return rules.OPERAND_COUNT
    if _names_types(broken.subject):
        return rules.INSTRUCTION_TYPE
    return rules.MISSING_MODIFIER if broken.required else rules.MODIFIER_CONFLICT


def _circumstances(condition: Condition | None, form: Form, facts: Facts) -> list[str]:
    """What makes a line's `if` hold, as prose."""
    if condition is None:
        return []
    functions = (Condition(a, family=form.family) for a in condition.atoms() if a[0] == "@")
    witnesses = map(describe_witness, condition.witnesses(facts))
    return [*witnesses, *(each.describe({}) for each in functions if each.holds(facts))]


def broken_constraint(
    spelling: str, form: Form, facts: Facts, broken: Constraint, layout: Sequence[Pattern] = ()
) -> Mismatch:
    """The complaint, at the modifier or the operand that causes it."""
    places = {place.name: place.values for place in form.places}
    condition, help = broken.line.condition, broken.line.reason
    given = " and ".join(_circumstances(condition, form, facts))
    if broken.required:
        causes = condition.witnesses(facts) if condition else []
        subject = f"`{form.name}` with {given}" if given else f"`{spelling}`"
        message = f"{subject} needs {broken.subject.describe(places)}"
        if _names_types(broken.subject) and len(facts.types) == 1:
            causes = [*causes, str(facts.types[0])]
            message += f", not `{facts.types[0]}`"
    else:
        causes = broken.subject.witnesses(facts)
        what = " and ".join(map(describe_witness, causes)) or broken.subject.describe(places)
        if "==" in broken.subject.text:
            what = broken.subject.describe(places)
        given = given or (condition.describe(places) if condition else "")
        message = f"`{form.name}` cannot have {what}" + (f" with {given}" if given else "")
    words, names = spelling.split("."), [cause.partition(":")[0] for cause in causes]
    blamed = [words.index(cause[1:]) for cause in causes if cause[0] == "." and cause[1:] in words]
    operand = next((i for i, p in enumerate(layout) if {p.name, p.second} & set(names)), None)
    word = blamed[-1] if blamed else None
    return Mismatch(_rule_of(broken), message, help, word=word, operand=operand)
