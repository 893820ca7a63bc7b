"""Each error names its cause, at its token, and says what would work."""

import pytest

import ptxtool

REGISTERS = (
    ".reg .pred %p<4>; .reg .b32 %r<8>; .reg .f32 %f<8>; .reg .b64 %rd<4>; .reg .f64 %fd<4>;"
)


def kernel(body, version="8.0", target="sm_90"):
    head = f".version {version}\n.target {target}\n.address_size 64\n"
    return f"{head}.visible .entry k()\n{{\n{REGISTERS}\n{body}\n}}\n"


def only(text):
    (found,) = ptxtool.check(text, select="error")
    return found


@pytest.mark.parametrize(
    ("line", "token", "words"),
    [
        ("addd.s32 %r1, %r2, 1;", "addd", "did you mean `add`?"),
        ("add.fzt.f32 %f1, %f2, %f3;", ".fzt", "did you mean `.ftz`?"),
        ("mov.u32 %r1, %tidd.x;", "%tidd", "did you mean `%tid`?"),
        ("mov.u32 %r8, 1;", "%r8", "`%r<8>` ends at `%r7`"),
        ("mul.s32 %r1, %r2, %r3;", "mul.s32", "`.lo`"),
        ("fma.f32 %f1, %f2, %f3, %f4;", "fma.f32", "`.rn`"),
        ("mul.rn.rz.f32 %f1, %f2, %f3;", ".rz", "cannot be combined with `.rn`"),
        ("and.u32 %r1, %r2, %r3;", ".u32", "`.b32`"),
        ("add.f32 %f3, %f1, /* , */ %fd1;", "%fd1", "cvt.rn.f32.f64"),
        ("add.f32 %f3, %f1, %fd1;", "%fd1", "declared `.f64` on line 6"),
        ("add.f32 %f3, %f1, 2;", "2", "write `2.0`"),
        ("add.s32 %r1, %r2, %r3, %r4;", "%r4", "takes 3 operands, but has 4"),
        ("ld.global.u32 %r1, %rd1;", "%rd1", "write `[%rd1]`"),
        ("ld.global.v4.f32 {%f1, %f2}, [%rd1];", "{%f1, %f2}", "4 elements, but this has 2"),
        ("@%r1 ret;", "%r1", "setp.ne"),
        ("bar.sync 16;", "16", "from 0 to 15"),
        ("{ .reg .b32 t; }\nmov.b32 t, 1;", "t", "another `{ }` scope"),
    ],
)
def test_one_mistake_is_one_error_at_its_token(run_ptxas, line, token, words):
    found = only(kernel(line))
    assert run_ptxas(kernel(line), "sm_90").returncode != 0
    assert found.span.text == token
    assert words in f"{found.message} {found.help} {found.label}"


def test_a_low_header_is_reported_once_with_both_needs_and_the_count():
    found = only(kernel("wgmma.fence.sync.aligned;\n" * 50, "7.0", "sm_80"))
    assert "needs `.target sm_90a` and `.version 8.0`; this file has sm_80 and 7.0" in found.message
    assert "50 lines" in found.message


def test_a_higher_number_is_explained():
    found = only(kernel("wgmma.fence.sync.aligned;", "8.7", "sm_120"))
    assert "do not inherit" in found.help
    assert "`sm_90a`" in found.help


def test_a_version_comes_with_its_cuda_release():
    assert "CUDA 11.8" in only(kernel("bar.cta.sync 0;", "7.0", "sm_80")).help


def test_an_undeclared_name_is_reported_once():
    assert only(kernel("add.s32 total, total, 1;\n" * 3)).line == 7


@pytest.mark.parametrize(
    "text",
    [
        kernel("ADD.S32 %r1, %r2, 1;"),
        kernel("mul.s32.lo %r1, %r2, %r3;"),
        kernel("add.ftz.ftz.f32 %f1, %f2, %f3;"),
        kernel("ldmatrix.sync.m8n8.x1.b16 {%r1}, [%rd1];"),
        kernel("bar.cta.sync 0;\ndiscard.global.L2 [%rd1], 128;", "7.0", "sm_80"),
    ],
)
def test_a_fix_makes_ptxas_accept(cli, run_ptxas, tmp_path, text):
    path = tmp_path / "k.ptx"
    path.write_text(text)
    assert run_ptxas(text, "sm_90").returncode != 0
    assert cli("check", "--fix", "--select", "error", path).exit_code == 0
    assert run_ptxas(path.read_text(), "sm_90").returncode == 0
