"""The table against ptxas."""

from collections import defaultdict
from functools import partial
from random import Random

import pytest

from ptxtool.ir import NEWEST_VERSION, Target
from ptxtool.isa import forms, special_registers
from ptxtool.isa.samples import kernel_text, sample, samples
from ptxtool.isa.spelling import facts_of
from tools.differential.cases import cases
from tools.differential.checker import checked_alone, checked_together
from tools.differential.compare import compare
from tools.differential.oracle import assembled, front_end


def test_every_form_has_a_sample_or_is_a_quirk():
    barren = [form for form in forms() if sample(form, Random(0)) is None]
    assert [form for form in barren if not form.is_quirk(facts_of(form, {}))] == []


def test_everything_is_described():
    assert [each.name for each in [*forms(), *special_registers()] if not each.about] == []


def test_a_sample_of_every_form_assembles_under_its_least_header():
    by_header = defaultdict(list)
    for each in samples():
        by_header[each.header()].append(str(each))
    refused = []
    for (version, target), lines in by_header.items():
        frame = partial(kernel_text, version=version, target=target)
        verdicts = assembled(lines, frame, target)
        refused += [pair for pair in zip(lines, verdicts, strict=True) if pair[1]]
    assert refused == []


def test_lines_checked_together_get_the_verdicts_that_they_get_alone():
    frame = partial(kernel_text, version=NEWEST_VERSION, target=Target(80))
    lines = [case.line for case in cases(150, 2, lambda family, name: True)]
    lines += ["mov.b32 %undeclared, 1;"] * 2
    alone = [bool(checked_alone(line, frame)) for line in lines]
    assert [bool(verdict) for verdict in checked_together(lines, frame)] == alone
    assert len(set(alone)) == 2


def test_a_seeded_slice_of_the_differential_run_agrees():
    outcomes = list(compare(cases(1000, 1, lambda family, name: True), share=0))
    valid = sum(not outcome.theirs for outcome in outcomes)
    assert 200 < valid < 700
    wrong = [str(outcome) for outcome in outcomes if outcome.differs]
    assert len(wrong) <= 2, "\n".join(wrong)


@pytest.mark.parametrize("stopper", ["add.s32 _, 1, 1;", "add.s32 %b32_0,, 1;"])
def test_the_oracle_judges_the_lines_after_one_that_stops_ptxas(stopper):
    good, bad = "mov.b32 %b32_0, 1;", "mov.b32 %f64_0, 1;"
    version, target = next(samples()).header()
    frame = partial(kernel_text, version=version, target=target)
    verdicts = front_end([good, bad, stopper, good, bad], frame, target)
    assert [bool(verdict) for verdict in verdicts] == [False, True, True, False, True]
