"""Random kernels compute the same bits before and after a trip through LLVM."""

from ptxtool.passes.lower.emitter import Emitter
from tools.roundtrip.programs import differences


def test_a_slice_of_the_random_kernels():
    assert list(differences(range(25))) == []


def test_a_wrong_lowering_is_noticed(monkeypatch):
    select = Emitter.select
    monkeypatch.setattr(Emitter, "select", lambda self, test, yes, no: select(self, test, no, yes))
    assert "of thread" in next(differences(range(2)))[1]
