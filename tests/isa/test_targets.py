"""The tables of versions and targets against ptxas."""

from random import Random

import pytest

from ptxtool.ir import BUILDABLE, NEWEST_VERSION, TARGETS, VERSIONS
from tools.differential.oracle import arch_for


def module(version, target):
    return f".version {version}\n.target {target}\n.entry k() {{ ret; }}\n"


def virtual(arch):
    return str(arch).replace("sm_", "compute_")


@pytest.mark.parametrize("target", [each for each in TARGETS if each.number >= 50], ids=str)
def test_least_version(run_ptxas, target):
    least, arch = target.least_version, virtual(arch_for(target))
    before = max(version for version in VERSIONS if version < least)
    assert run_ptxas(module(least, target), arch).returncode == 0
    assert "does not support" in run_ptxas(module(before, target), arch).stderr


def test_which_targets_build_for_which_gpus(run_ptxas):
    random = Random(0)
    targets = [each for each in TARGETS if each.number >= 89]
    pairs = [(target, arch) for target in targets for arch in BUILDABLE if arch.number >= 89]
    for target, arch in random.sample(pairs, 60):
        accepted = run_ptxas(module(NEWEST_VERSION, target), str(arch)).returncode == 0
        assert target.builds_for(arch) == accepted, (target, arch)
