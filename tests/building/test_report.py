"""The report, budgets and baselines."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import ptxtool
from ptxtool.ir import BUILDABLE, Target
from ptxtool.toolchain.cubin import Cubin, Resources
from ptxtool.toolchain.occupancy import MULTIPROCESSORS, occupancy


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_figures_agree_with_cuobjdump(report, cuobjdump, arch):
    [kernel] = report("caller.ptx", "twice.ptx", "--arch", arch)["kernels"]
    usage = cuobjdump("-res-usage", "caller.cubin")
    registers, stack = re.search(r"caller:\s+REG:(\d+) STACK:(\d+)", usage).groups()
    assert (kernel["registers"], kernel["stack"]) == (int(registers), int(stack))
    assert (kernel["shared"], kernel["constant"], kernel["block"]) == (400, 64, 128)


def test_spills_agree_with_ptxas(report, run_ptxas):
    [kernel] = report("hungry.ptx", "--maxrregcount", "32")["kernels"]
    log = run_ptxas(Path("hungry.ptx").read_text(), "sm_80", "-v", "--maxrregcount=32").stderr
    sizes = kernel["stack"], kernel["spill_stores"], kernel["spill_loads"]
    assert "{} bytes stack frame, {} bytes spill stores, {} bytes spill loads".format(*sizes) in log
    assert all(sizes)


@pytest.mark.parametrize("linked", [False, True])
def test_spills_of_a_called_function_count(hungry, linked):
    function = hungry(60, "helper").replace(".entry", ".func")
    kernel = (
        ".visible .entry k(.param .u64 q) { .reg .b64 a; ld.param.u64 a, [q]; call helper, (a); }"
    )
    declaration = function.split(".visible")[0] + ".extern .func helper(.param .u64 p);\n"
    sources = [function, declaration + kernel] if linked else [function + kernel]
    [found] = ptxtool.build(*sources, maxrregcount=32).kernels
    assert found.spill_stores > 0
    assert found.instructions > 120


@pytest.mark.parametrize("arch", ["sm_52", "sm_90"])
def test_each_load_and_store_is_one_more_instruction(hungry, arch):
    texts = (hungry(values).replace("sm_80", "sm_52") for values in (3, 12))
    few, many = (ptxtool.build(text, arch=arch).kernels[0].instructions for text in texts)
    assert abs(many - few - 18) <= 2 * (arch == "sm_52")  # Maxwell has no-ops in between.


def test_a_damaged_cubin_is_a_value_error(assemble):
    whole, chance = assemble(Path("caller.ptx").read_text(), "sm_90", "-c"), random.Random(0)
    for cut in range(4, len(whole), 97):
        with pytest.raises(ValueError, match="cut short"):
            Cubin(whole[:cut])
    refused = 0
    for _ in range(500):
        data = bytearray(whole)
        data[chance.randrange(64)] = chance.randrange(256)
        try:
            Cubin(bytes(data))
        except ValueError:
            refused += 1
    assert refused


CALCULATOR = """
#include <stdio.h>
#include <cuda_occupancy.h>
int main() {
    cudaOccDeviceProp p; cudaOccFuncAttributes a; cudaOccDeviceState s; cudaOccResult r;
    int sm, block; size_t dynamic;
    while (scanf("%d %d %zu %d %d %d %zu %d %zu", &sm, &p.maxThreadsPerMultiprocessor,
                 &p.sharedMemPerMultiprocessor, &p.regsPerBlock, &block, &a.numRegs,
                 &a.sharedSizeBytes, &a.numBlockBarriers, &dynamic) == 9) {
        p.computeMajor = sm / 10; p.computeMinor = sm % 10;
        p.reservedSharedMemPerBlock = sm >= 80 ? 1024 : 0;
        p.maxThreadsPerBlock = a.maxThreadsPerBlock = 1024; p.regsPerMultiprocessor = 65536;
        p.warpSize = 32; p.numSms = 1; p.sharedMemPerBlock = 49152;
        p.sharedMemPerBlockOptin = p.sharedMemPerMultiprocessor - p.reservedSharedMemPerBlock;
        a.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
        a.maxDynamicSharedSizeBytes = p.sharedMemPerBlockOptin - a.sharedSizeBytes;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&r, &p, &a, &s, block, dynamic)) return 1;
        printf("%d\\n", r.activeBlocksPerMultiprocessor);
    }
}
"""


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_occupancy_agrees_with_nvidias_calculator(ptxas):
    Path("calculator.cpp").write_text(CALCULATOR)
    include = ptxas.parent.parent / "include"
    subprocess.run(["c++", f"-I{include}", "calculator.cpp", "-o", "calculator"], check=True)
    chance, rows, ours = random.Random(0), [], []
    for number, room in MULTIPROCESSORS.items():
        for _ in range(300):
            block, registers = chance.randint(1, 1 << chance.randint(5, 10)), chance.randint(8, 255)
            shared, barriers = chance.randrange(48 << chance.randint(0, 10)), chance.randint(0, 4)
            kernel = Resources("k", registers, 0, shared, 0, 0, barriers, None, ())
            dynamic = chance.randrange(256 << chance.randint(0, 10)) * chance.randint(0, 1)
            ours.append(occupancy(kernel, Target(number), block, dynamic).blocks)
            device = number, room.warps * 32, room.shared_kib * 1024, room.block_registers
            rows.append(" ".join(map(str, [*device, block, registers, shared, barriers, dynamic])))
    done = subprocess.run("./calculator", input="\n".join(rows), capture_output=True, text=True)
    theirs = map(int, done.stdout.split())
    assert [row for row, a, b in zip(rows, ours, theirs, strict=True) if a != b] == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        # sm_80 holds 64 warps, 32 blocks and 164 KiB, of which each block takes 1 KiB more.
        (["--block", "32"], (32, 0.5, "blocks")),
        (["--block", "24,32"], (768, 0.75, "warps")),
        (["--shared", "40960"], (256, 0.5, "shared")),
        (["--block", "128", "--shared", "40961"], (128, 0.1875, "shared")),
        (["--shared", "200000"], (256, 0, "shared")),
    ],
)
def test_occupancy_for_a_launch(report, options, expected):
    [kernel] = report("saxpy.ptx", *options)["kernels"]
    assert (kernel["block"], kernel["occupancy"], kernel["limited_by"]) == expected


@pytest.mark.parametrize(
    ("directive", "asked", "used"),
    [("maxntid", 64, 64), ("maxntid", 256, 128), ("reqntid", 64, 128), ("reqntid", 128, 128)],
)
def test_a_kernel_keeps_its_own_block_where_it_must(cli, hungry, directive, asked, used):
    Path("k.ptx").write_text(hungry(2).replace("{", f".{directive} 128\n{{"))
    done = cli("build", "k.ptx", "--block", asked, "--format", "json")
    assert json.loads(done.stdout)["kernels"][0]["block"] == used
    assert (f"and not {asked}" in done.stderr) == (asked != used)
    assert cli("build", "k.ptx", "--block", "64,32").exit_code == 2
    assert cli("build", "k.ptx", "--block", "1,1,65").exit_code == 2


@pytest.mark.parametrize(
    ("option", "fits", "too_much", "lacking"),
    [("--shared", "166912", "166913", "shared memory"), ("--block", "256", "1024", "registers")],
)
def test_a_launch_that_cannot_start_gets_a_note(installed, hungry, option, fits, too_much, lacking):
    Path("k.ptx").write_text(hungry(100))
    assert "note" not in installed("build", "k.ptx", option, fits).stderr
    assert f"needs more {lacking}" in installed("build", "k.ptx", option, too_much).stderr


@pytest.mark.parametrize("arch", [each for each in BUILDABLE if not each.suffix], ids=str)
def test_the_warps_of_a_multiprocessor_are_as_ptxas_has_them(run_ptxas, arch):
    most = MULTIPROCESSORS[arch.number].warps // 8
    kernels = [f".entry k{n}() .maxntid 256 .minnctapersm {n} {{}}" for n in (most, most + 1)]
    log = run_ptxas("\n".join([".version 8.0", ".target sm_75", *kernels]), arch).stderr
    assert re.findall(r"entry (k\d+) is out of range", log) == [f"k{most + 1}"]


def test_the_table_fits_80_columns_and_cuts_no_name(installed, hungry):
    name = "_Z" + "long" * 15
    Path("long.ptx").write_text(hungry(60, name))
    lines = installed("build", "long.ptx", "saxpy.ptx").stdout.splitlines()
    headings = "sm_80 regs spills stack shared const instrs occupancy limit"
    assert lines[0].split() == headings.split()
    assert (lines[1], lines[2].split()[-1], lines[3].split()[0]) == (name, "registers", "saxpy")
    assert max(map(len, lines)) <= 80


def test_budgets_fail_the_build_at_the_kernel(report):
    used = report("hungry.ptx", "--no-spills", "-o", "ok.cubin")["kernels"][0]["registers"]
    report("hungry.ptx", "--register-budget", str(used), "-o", "ok.cubin")
    for flags, name in [
        (["--register-budget", str(used - 1)], "register-budget"),
        (["--no-spills", "--maxrregcount", "32"], "spills"),
    ]:
        found = report("hungry.ptx", *flags, status=1)
        assert [(each["name"], each["line"]) for each in found["diagnostics"]] == [(name, 4)]
        assert (len(found["kernels"]), Path("hungry.cubin").exists()) == (1, False)


def test_configured_budgets_and_targets_give_way_to_flags(report):
    Path("ptxtool.toml").write_text(
        'arch = ["sm_90"]\nno-spills = true\nregister-budget = { "*" = 8, "hun*" = 32 }\n'
    )
    found = report("hungry.ptx", "saxpy.ptx", "--maxrregcount", "32", status=1)
    assert [(each["name"], each["file"]) for each in found["diagnostics"]] == [
        ("spills", "hungry.ptx"),
        ("register-budget", "saxpy.ptx"),
    ]
    assert {each["arch"] for each in found["kernels"]} == {"sm_90"}
    flags = "--maxrregcount 32 --allow-spills --register-budget 32 --arch sm_86"
    found = report("hungry.ptx", "saxpy.ptx", *flags.split())
    assert {each["arch"] for each in found["kernels"]} == {"sm_86"}


def test_a_baseline_shows_changes_and_gates_the_worse(report, installed, hungry):
    report("hungry.ptx", "saxpy.ptx", "--save-baseline", "base.json")
    saved = Path("base.json").read_text()
    assert json.loads(saved)["version"] == 1
    assert report("hungry.ptx", "saxpy.ptx", "--baseline", "base.json")["changes"] == []

    Path("hungry.ptx").write_text(hungry(20))
    Path("fresh.ptx").write_text(hungry(2, "fresh"))
    better = installed("build", "hungry.ptx", "fresh.ptx", "--baseline", "base.json")
    assert better.returncode == 0
    assert re.search(
        r"(?s)fresh .*\n  new\nhungry .*registers \d+ -> \d+.*saxpy\n  gone", better.stdout
    )

    Path("hungry.ptx").write_text(hungry(100))
    flags = "--baseline base.json --save-baseline base.json"
    worse = report("hungry.ptx", *flags.split(), status=1)
    gated = {each["measure"] for each in worse["changes"] if each["regression"]}
    assert gated == {"registers", "occupancy"}
    assert [each["name"] for each in worse["diagnostics"]] == ["baseline-regression"]
    assert Path("base.json").read_text() == saved


def test_saving_a_baseline_keeps_the_figures_of_other_gpus(cli, report, hungry):
    report("hungry.ptx", "--arch", "sm_80", "--arch", "sm_90", "--save-baseline", "base.json")
    again = cli("build", "saxpy.ptx", "--arch", "sm_90", "--save-baseline", "base.json")
    saved = json.loads(Path("base.json").read_text())["kernels"]
    assert [(x["name"], x["arch"]) for x in saved] == [("hungry", "sm_80"), ("saxpy", "sm_90")]
    assert "base.json keeps its figures for sm_80" in again.stderr
    assert "base.json loses what was not built: `hungry`" in again.stderr
    Path("base.json").write_text(json.dumps({"version": 1, "kernels": saved * 2}))
    assert "a kernel twice" in cli("build", "saxpy.ptx", "--baseline", "base.json").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a baseline"),
        ("[" * 100_000, "not a baseline"),
        ('{"version": 1, "kernels": [{"name": "k"}]}', "not a baseline"),
        ('{"version": 2}', "version 2"),
    ],
    ids=["empty", "deep", "partial", "newer"],
)
def test_a_bad_baseline_is_wrong_usage(cli, text, message):
    Path("base.json").write_text(text)
    done = cli("build", "saxpy.ptx", "--baseline", "base.json")
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_github_annotations(installed):
    done = installed("build", "hungry.ptx", "--register-budget", "8", "--format", "github")
    assert done.stdout.startswith(
        "::error title=ptxtool B007 register-budget,file=hungry.ptx,line=4"
    )


@pytest.mark.parametrize(
    "words",
    [
        "hungry.cubin --no-spills",
        "caller.ptx twice.cubin --no-spills",
        "hungry.cubin --baseline base.json",
        "twice.ptx -c --no-spills",
        "twice.ptx -c --register-budget 32",
        "hungry.ptx --config typo.toml",
        "saxpy.ptx --baseline base.json",
        "hungry.ptx --arch sm_80 --arch sm_90 --baseline base.json",
        "hungry.ptx -c --maxrregcount 32 --baseline unknown.json",
    ],
)
def test_a_gate_that_could_not_judge_fails(cli, words):
    for made in (
        "hungry.ptx -c --save-baseline base.json",
        "twice.ptx -c",
        "hungry.cubin -o linked.cubin --save-baseline unknown.json",
    ):
        assert cli("build", *made.split()).exit_code == 0
    Path("typo.toml").write_text('register-budget = { "hungyr*" = 8 }')
    done = cli("build", *words.split(), "-o", "out.fatbin", "--format", "json")
    assert "nothing-judged" in [each["name"] for each in json.loads(done.stdout)["diagnostics"]]
    assert (done.exit_code, Path("out.fatbin").exists()) == (1, False)


def test_the_projects_budgets_let_a_library_be_built_and_say_so(cli):
    Path("ptxtool.toml").write_text("no-spills = true\nregister-budget = 64")
    done = cli("build", "twice.ptx", "-c")
    assert (done.exit_code, "were not checked" in done.stderr) == (0, True)
    assert cli("build", "caller.ptx", "twice.ptx").exit_code == 0


@pytest.mark.parametrize("option", ["--baseline", "--save-baseline", "--config", "-o"])
def test_an_empty_path_is_wrong_usage(cli, option):
    done = cli("build", "hungry.ptx", option, "")
    assert (done.exit_code, "the path is empty" in done.stderr) == (2, True)


@pytest.mark.parametrize("figure", [None, float("nan"), float("inf"), -1, "8"])
def test_a_baseline_with_a_figure_that_judges_nothing_is_refused(cli, figure):
    assert cli("build", "hungry.ptx", "--save-baseline", "base.json").exit_code == 0
    stored = json.loads(Path("base.json").read_text())
    stored["kernels"][0]["registers"] = figure
    Path("base.json").write_text(json.dumps(stored))
    done = cli("build", "hungry.ptx", "--baseline", "base.json")
    assert (done.exit_code, "not a baseline" in done.stderr) == (2, True)


def test_an_empty_table_of_budgets_fails(cli):
    Path("ptxtool.toml").write_text("register-budget = {}")
    done = cli("build", "hungry.ptx")
    assert (done.exit_code, "nothing-judged" in done.stdout + done.stderr) == (1, True)


def test_a_refused_build_makes_no_folder(cli):
    assert cli("build", "hungry.ptx", "-o", "new/", "--save-baseline", "new").exit_code == 2
    assert not Path("new").exists()


CALLS = {
    "direct": "call helper, (a);",
    "indirect": "ld.global.u64 b, [at]; P: .callprototype _ (.param .u64 _); call b, (a), P;",
    "listed": "ld.volatile.global.u64 b, [at]; T: .calltargets helper; call b, (a), T;",
}


def calling(function, call):
    head = ".global .u64 at = helper;\n.visible .entry k(.param .u64 q)"
    return f"{function}{head} {{ .reg .b64 a, b; ld.param.u64 a, [q]; {call} }}"


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("most", [None, 32])
def test_a_relocatable_kernel_has_the_figures_that_the_linker_gives_it(hungry, call, most):
    source = calling(hungry(60, "helper").replace(".entry", ".func"), call)
    loose = ptxtool.build(source, relocatable=True, maxrregcount=most)
    Path("loose.cubin").write_bytes(loose.cubin)
    [before], [after] = loose.kernels, ptxtool.build(Path("loose.cubin")).kernels
    assert (before.registers, before.stack) == (after.registers, after.stack)
    assert before.instructions > 120
    assert before.spill_stores and before.stack if most else before.registers > 60


def test_a_budget_holds_when_ptxas_is_asked_for_a_relocatable_cubin(cli, hungry):
    helper = hungry(60, "helper").replace(".entry", ".func")
    Path("k.ptx").write_text(calling(helper, CALLS["direct"]))
    done = cli("build", "k.ptx", "-Xptxas", "-c", "--register-budget", "32")
    assert "the budget is 32" in done.output


@pytest.mark.parametrize("option", ["-arch=sm_86", "--gpu-name,sm_86"])
def test_the_gpu_is_not_named_behind_the_reports_back(cli, option):
    done = cli("build", "saxpy.ptx", "-Xptxas", option)
    assert (done.exit_code, "`--arch`" in done.stderr) == (2, True)


def test_a_relocatable_kernel_has_its_modules_shared_memory(hungry):
    head = hungry(1).split(".visible")[0] + ".visible .shared .align 4 .b8 s[4096];"
    source = head + ".visible .entry k() { st.volatile.shared.u32 [s], 1; }"
    assert ptxtool.build(source, relocatable=True).kernels[0].shared == 4096


@pytest.mark.parametrize("through_a_pointer", [False, True])
def test_a_budget_cannot_judge_a_call_that_is_not_linked(cli, hungry, through_a_pointer):
    if through_a_pointer:
        source = calling(hungry(1).split(".visible")[0], CALLS["indirect"])
        source = source.replace(".global .u64 at = helper", ".extern .global .u64 at")
        Path("caller.ptx").write_text(source)
    done = cli("build", "caller.ptx", "-c", "--register-budget", "255")
    assert (done.exit_code, "nothing-judged" in done.output) == (1, True)
    assert cli("build", "caller.ptx", "-c", "--save-baseline", "b.json").exit_code == 0
    assert cli("build", "caller.ptx", "-c", "--baseline", "b.json").exit_code == 1
    Path("ptxtool.toml").write_text("register-budget = 255")
    done = cli("build", "caller.ptx", "-c")
    assert (done.exit_code, "the figures leave out" in done.output) == (0, True)


@pytest.mark.parametrize("symbol", ["_Z8gemm_f32Pf", "_Z6gemm_tIfEvPT_"])
def test_a_pattern_fits_a_kernels_name_in_cpp(cli, hungry, symbol):
    Path("k.ptx").write_text(hungry(60, symbol))
    Path("ptxtool.toml").write_text('register-budget = { "*" = 255, "gemm_*" = 32 }')
    assert "the budget is 32" in cli("build", "k.ptx").output
