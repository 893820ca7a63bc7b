"""The emulator against a GPU, instruction by instruction, and against the record of one."""

import itertools
import re
import zlib

import pytest

from tests.gpu.comparison import GROUPS, difference, load_record, on_gpu, replay, results


@pytest.fixture
def hopper():
    from cuda.bindings import driver

    major = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    if driver.cuDeviceGetAttribute(major, 0)[1] != 9:
        pytest.skip("the probes are written for sm_90")


@pytest.mark.gpu
@pytest.mark.parametrize("group", GROUPS)
def test_emulator_agrees_with_the_gpu(group, hopper):
    probes = GROUPS[group]()
    found = {
        case.name: difference(probe, case, emulated, real)
        for probe, reals in zip(probes, on_gpu(probes), strict=True)
        for (case, emulated), (_, real) in zip(results(probe), reals, strict=True)
    }
    assert found
    differences = [f"{name} {what}" for name, what in found.items() if what]
    assert not differences, "\n".join([f"{len(differences)} of {len(found)}", *differences[:100]])


def pairwise(record):
    """Enough of the cases that each instruction has every two of its modifiers together."""
    seen, chosen = set(), {}
    for name in sorted(record, key=lambda name: zlib.crc32(name.encode())):
        opcode = re.match(r"wmma\.load\.\w|\w+", name)[0]
        words = name.split()[0].split(".")
        pairs = {(opcode, *pair) for pair in itertools.combinations(words, 2)}
        if not pairs <= seen:
            seen |= pairs
            chosen[name] = record[name]
    return chosen


@pytest.mark.parametrize("group", GROUPS)
def test_emulator_agrees_with_the_record(group):
    record = load_record()[group]
    chosen = record if group == "warp" else pairwise(record)
    assert chosen
    assert not replay(group, chosen)


def test_a_wrong_result_is_noticed():
    record = load_record()["arithmetic"]
    swapped = {
        "add.rn.f32 %d0, %s0, %s1;": record["add.rz.f32 %d0, %s0, %s1;"],
        "sin.approx.f32 %d0, %s0;": record["cos.approx.f32 %d0, %s0;"],
    }
    assert len(replay("arithmetic", swapped)) == 2
