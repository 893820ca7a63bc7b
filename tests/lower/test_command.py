"""`ptxtool lower` and `ptxtool.lower`."""

import subprocess
import sys

import pytest

import ptxtool

BODY = "ex2.approx.ftz.f32 g, f; @p lop3.b32 c, a, b, 1, 0x96; st.global.v2.b32 [at], {c, g};"


@pytest.fixture
def path(kernel, tmp_path):
    (tmp_path / "k.ptx").write_text(kernel(BODY, target="sm_80", version="7.0"))
    return tmp_path / "k.ptx"


def test_the_command_and_the_function_agree(cli, path):
    assert cli("lower", path).stdout == cli("lower", "-", stdin=path.read_text()).stdout
    assert cli("lower", path).stdout == ptxtool.lower(path)
    assert (
        cli("lower", path, "-O").stdout == ptxtool.lower(path, optimize=True) != ptxtool.lower(path)
    )


def test_bitcode_goes_to_a_file(cli, path):
    assert cli("lower", path, "--emit", "bitcode", "-o", path.with_suffix(".bc")).exit_code == 0
    assert path.with_suffix(".bc").read_bytes().startswith(b"BC\xc0\xde")


def test_arch_replaces_the_target_and_raises_the_version(cli, path, assemble):
    ptx = cli("lower", path, "--arch", "sm_120a", "--emit", "ptx").stdout
    assert ".version 8.7\n.target sm_120a\n" in ptx and assemble(ptx, "sm_120a")


def test_an_arch_that_lacks_an_instruction_is_a_diagnostic(cli, kernel):
    result = cli("lower", "-", "--arch", "sm_80", stdin=kernel("elect.sync c|q, -1;"))
    assert result.exit_code == 1 and "elect.sync" in result.stderr and result.stdout == ""


def test_explain_gives_each_lowering_the_reason_for_asm_and_the_totals(cli, path):
    lines = [" ".join(line.split()) for line in cli("lower", path, "--explain").stdout.splitlines()]
    assert lines[5:] == [
        "11 intrinsic ex2.approx.ftz.f32 g, f; llvm.nvvm.ex2.approx.ftz.f32",
        "11 asm @p lop3.b32 c, a, b, 1, 0x96; LLVM has no exact counterpart",
        "11 instruction st.global.v2.b32 [at], {c, g};",
        "12 instruction ret;",
        "9 instructions: 7 as LLVM instructions, 1 as intrinsics, 1 as inline asm (11.1%)",
    ]


def test_explain_also_writes_the_ir_if_a_file_is_named(cli, path):
    assert "9 instructions" in cli("lower", path, "--explain", "-o", path.with_suffix(".ll")).stdout
    assert path.with_suffix(".ll").read_text() == ptxtool.lower(path)


def test_a_mistake_leaves_the_output_alone(cli, kernel, path):
    before = path.read_text()
    result = cli("lower", "-", "-o", path, stdin=kernel("ad.u32 c, a, b;"))
    assert result.exit_code == 1 and "<stdin>:11" in result.stderr and path.read_text() == before


@pytest.mark.parametrize(
    "arguments", [["missing.ptx"], ["-", "--arch", "sm_9"], ["-", "--emit", "x"]]
)
def test_wrong_usage(cli, arguments):
    assert cli("lower", *arguments, stdin="").exit_code == 2


@pytest.mark.parametrize("optimize", [False, True])
def test_its_own_ir_compiles_for_the_same_header(path, assemble, optimize):
    path.with_suffix(".ll").write_text(ptxtool.lower(path, optimize=optimize))
    ptx = ptxtool.lower(path.with_suffix(".ll"), emit="ptx")
    assert ".version 7.0\n.target sm_80\n" in ptx and assemble(ptx, "sm_80")


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "empty"),
        ("BC\0", 1, "not LLVM IR text"),
        ("define void @f() {\n  rett void\n}", 2, "expected instruction"),
        ('target triple = "x86_64-linux-gnu"', 1, "x86_64"),
        ("define i32 @f() {\n  %a = add i32 %a, 1\n  ret i32 %a\n}", 2, "their own value"),
        ("define void @f() {\n call void @llvm.nvvm.tcgen05.wait.ld()\n ret void\n}", 2, "select"),
    ],
)
def test_bad_llvm_ir_is_a_diagnostic(tmp_path, text, line, message):
    (tmp_path / "k.ll").write_text(text)
    with pytest.raises(ptxtool.PtxError) as raised:
        ptxtool.lower(tmp_path / "k.ll", emit="ptx")
    (found,) = raised.value.diagnostics
    assert (found.code, found.line) == ("L002", line) and message in found.message


def test_llvm_is_never_loaded_into_the_callers_process(path):
    script = (
        "import pathlib, sys, ptxtool; ptxtool.lower(pathlib.Path(sys.argv[1]), emit='ptx');"
        "sys.exit('llvmlite' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 0
