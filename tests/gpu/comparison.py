"""Runs probes, compares the results, and keeps a GPU's results for machines that have none.

The record holds a digest of each exact case's results, and the results themselves where only a
bound is known. `python -m tests.gpu.comparison` has commands that write it and replay it.
"""

import hashlib
import io
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import click
import numpy as np

from ptxtool.api.load import load_program
from ptxtool.runtime.launch import launch
from ptxtool.toolchain.files import write_atomically
from ptxtool.toolchain.ptxas import find_ptxas
from tests.gpu import arithmetic, collective, matrix

RECORD = Path(__file__).parents[2] / "fixtures" / "hardware" / "sm_90.npz"
GROUPS = {
    "arithmetic": arithmetic.probes,
    "warp": collective.warp_probes,
    "atomic": collective.atomic_probes,
    "matrix": matrix.probes,
}


def results(probe, cubin=None):
    """Each of the probe's cases with its results, less what the ISA leaves open.

    They are the emulator's, or given the probe's cubin the GPU's.
    """
    buffers = probe.buffers()
    launch(
        load_program(probe.ptx),
        buffers,
        grid=probe.threads // probe.block,
        block=probe.block,
        device="cuda" if cubin else "cpu",
        assembler=lambda arch: cubin,
    )
    found = probe.results(buffers[1])
    return [(case, case.defined(found[case.name], probe.sources)) for case in probe.cases]


def assemble(probe):
    """The probe's cubin."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.ptx").write_text(probe.ptx)
        command = [find_ptxas(), f"-arch={probe.target}", "probe.ptx", "-o", "probe.cubin"]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "probe.cubin").read_bytes()


def on_gpu(probes):
    """The results of each probe. Several are assembled at once."""
    with ThreadPoolExecutor() as pool:
        yield from map(results, probes, pool.map(assemble, probes))


def difference(probe, case, emulated, real):
    """The first thread in which the results disagree, described; `None` if there is none."""
    with np.errstate(all="ignore"):
        agree = (
            case.close(emulated, real, probe.sources) if case.close else (emulated == real).all(0)
        )
    if agree.all():
        return None
    thread = agree.argmin()
    given, ours, theirs = (
        " ".join(f"{int(row[thread]):#x}" for row in rows[:8])
        for rows in (probe.sources, emulated, real)
    )
    count = np.count_nonzero(~agree)
    return f"differs in {count} threads: {given} gives {ours}, but on the GPU {theirs}"


def digest(values):
    """A short name for a case's results."""
    return hashlib.sha256(values.astype("<u8").tobytes()).hexdigest()[:12]


def load_record():
    """For each group, each case's digest or results by its name."""
    with np.load(RECORD, allow_pickle=False) as stored:
        index = json.loads(stored["index"].tobytes())
        assert index["version"] == 1
        return {
            group: {name: stored.get(key, key) for name, key in cases.items()}
            for group, cases in index["groups"].items()
        }


def save_record(found):
    """Write the record from each group's cases and results."""
    groups, arrays = {}, {}
    for group, cases in found.items():
        groups[group] = {}
        for case, values in cases:
            key = groups[group][case.name] = "r" * bool(case.close) + digest(values)
            if case.close:
                arrays[key] = values.astype(np.min_scalar_type(values.max()))
    index = json.dumps({"version": 1, "groups": groups}).encode()
    np.savez_compressed(data := io.BytesIO(), index=np.frombuffer(index, np.uint8), **arrays)
    write_atomically(RECORD, data.getvalue())


def replay(group, record):
    """How the emulator's results differ from the recorded ones, case by case."""
    found = dict.fromkeys(record, "is recorded, but there is no such case")
    for probe in arithmetic.probes(record) if group == "arithmetic" else GROUPS[group]():
        probe.cases = [case for case in probe.cases if case.name in record]
        for case, emulated in results(probe) if probe.cases else ():
            if case.close:
                found[case.name] = difference(probe, case, emulated, record[case.name])
            else:
                found[case.name] = digest(emulated) != record[case.name] and "differs"
    return [f"{name} {what}" for name, what in found.items() if what]


@click.group()
def main():
    """Keep, and check against, the results of a GPU."""


@main.command("record")
def record_command():
    """Write the record anew from the GPU at hand."""
    save_record({group: chain.from_iterable(on_gpu(probes())) for group, probes in GROUPS.items()})


@main.command("replay")
def replay_command():
    """Run every recorded case on the emulator."""
    failed = False
    for group, record in load_record().items():
        differences = replay(group, record)
        click.echo(
            "\n".join([*differences, f"{group}: {len(differences)} of {len(record)} differ"])
        )
        failed |= bool(differences)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
