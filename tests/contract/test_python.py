"""Inline asm in Python. LLVM and ptxas judge the calls, and NVRTC the CUDA C++ in strings."""

import pytest

import ptxtool
from ptxtool.api.check import Options, check_input
from ptxtool.diagnostics import Source

NAMES = {"r": "i32", "l": "i64", "f": "float", "h": "i16"}


def report(text):
    return check_input(Source("k.py", text), Options())


def marked(text):
    """Each finding's rule, and the text that it points at."""
    return [(each.name, each.span.in_file().text) for each in report(text).diagnostics]


def builds(tmp_path, text, constraints):
    """Whether LLVM and ptxas take a statement with one output."""
    result, *inputs = (NAMES.get(each[-1], "i32") for each in constraints.split(","))
    arguments = ", ".join(f"{kind} %a{index}" for index, kind in enumerate(inputs))
    (tmp_path / "k.ll").write_text(f"""
        target triple = "nvptx64-nvidia-cuda"
        define ptx_kernel void @k({", ".join(filter(None, ["ptr %p", arguments]))}) {{
          %r = call {result} asm sideeffect "{text}", "{constraints}"({arguments})
          store {result} %r, ptr %p
          ret void
        }}""")
    try:
        return bool(ptxtool.build(tmp_path / "k.ll", arch="sm_90").cubin)
    except (ptxtool.PtxError, ptxtool.ToolError):
        return False


@pytest.mark.parametrize(
    ("text", "constraints", "rule"),
    [
        ("popc.b32 $0, $1;", "=r,r", None),
        ("mad.lo.u32 $0, ${1}, $1, $2;", "=r,r,0", None),
        ("add.u32 $0, $1, 1;", "=r,f", None),
        ("{ mov.u32 $0, %laneid; $$L${:uid}: }", "=r", None),
        ("popc.u32 $0, $1;", "=r,r", "instruction-type"),
        ("popc.b64 $0, $1;", "=r,r", "asm-constraint"),
        ("popc.b32 $0, $2;", "=r,r", "asm-operand-number"),
        ("popc.b32 %0, $1;", "=r,r", "asm-operand-number"),
        ("not.b32 $0, $0;", "+r", "asm-constraint"),
        ("{ $L: mov.u32 $0, 1; }", "=r", "asm-escape"),
        ("{ mov.u32 $0, 1;", "=r", "asm-stray-brace"),
    ],
)
def test_llvm_and_ptxas_agree(tmp_path, text, constraints, rule):
    found = report(f"llvm.inline_asm(t, values, {text!r}, {constraints!r}, has_side_effects=True)")
    assert [each.name for each in found.diagnostics] == [rule] * bool(rule)
    assert (found.checked, builds(tmp_path, text, constraints)) == (1, not rule)


@pytest.mark.parametrize(
    "call",
    [
        'llvm.inline_asm(t, [x], "popc.@ $0, $1;", "=r,r")',
        'llvm.InlineAsmOp(res=t, operands_=[x], constraints="=r,r", asm_string="popc.@ $0, $1;")',
        'tl.inline_asm_elementwise(asm="""\n  popc.@ $0, $1;\n""", constraints="=r,r", args=[x])',
        'ir.InlineAsm(kind, "\\tpopc." \'@ $0, $1;\', "=r" + ",r" * 1)',
        'arch.inline_ptx("popc.@ {$w0}, {$r0};", write_only_types=[Int32], read_only_args=[x])',
        'nvvm.inline_ptx([t], [], [x], "popc.@ {$w0}, {$rw0};")',
        'llvm.inline_asm(t, [x], f"{{ popc.@ $0, ${1}; }}", ",".join(["=r", "r"]))',
        'T = "@"\ndef f(x):\n  text = f"popc.{T} $0, $1;"\n  llvm.inline_asm(t, [x], text, "=r,r")',
        'a = "popc."\na += "@ $0, $1;"\nllvm.inline_asm(t, [x], a.strip(), "=r,r")',
        'llvm.inline_asm(t, [x], "popc.{t} $0, $1;".format(t="@"), "=r,r")',
        'if w:\n  a, c = "popc.b64 $0, $1;", "=r,l"\n'
        'elif v:\n  a = "popc.@ $0, $1;"\n  c = "=r,r"\n'
        "else:\n  raise TypeError\nllvm.inline_asm(t, [x], a, c)",
        'from triton.language import inline_asm_elementwise as run\nrun("popc.@ $0, $1;", "=r,r")',
        'S = r"""\n__device__ void f(int x) { asm("popc.@ %0, %0;\\n" : "+r"(x)); }"""',
        'S = "é; void f(int x) { asm(\\"\\\\tpopc.@ %0, %0;\\" : \\"+r\\"(x)); }"',
        'S = f\'void {name}(int x) {{ asm("popc.@ %0, %0;" : "+r"({value})); }}\'',
        'S = \'void {}(int x) {{ asm("{{ popc.@ %0, %0; }}" : "+r"(x)); }}\'\nS.format(name)',
        'S = \'void %s(int x) { asm("popc.@ %%0, %%0;" : "+r"(x)); }\' % name',
    ],
)
def test_a_finding_points_into_the_string(call):
    right = report(call.replace("@", "b32"))
    assert (right.diagnostics, right.checked, right.skipped) == ([], 1, [])
    ((rule, text),) = marked(call.replace("@", "u32"))
    assert (rule, text.lstrip(".")) == ("instruction-type", "u32")


@pytest.mark.parametrize(
    "text",
    [
        'def f(op):\n  llvm.inline_asm(t, [x], f"{op}.b32 $0, $1;", "=r,r")',
        "def f(a, c):\n  llvm.inline_asm(t, [x], a, c)",
        'a = "x"\nfor i in r:\n  llvm.inline_asm(t, [], a, "")\n  a = g(i)',
        'S = \'__device__ void f() { asm("popc.${t} %0, %0;" : "+r"(x)); }\'',
        'S = \'__device__ void f() { asm("popc.{{ t }} %0, %0;" : "+r"(x)); }\'',
        'S = \'__device__ void f() { asm("popc.TYPE %0, %0;" : "+r"(x)); }\'\n'
        "S.replace('TYPE', t)",
        "llvm.inline_asm(t, [x], 'popc.b32 $0, $1;', '=r,r'",
    ],
)
def test_what_only_running_would_tell_is_counted(text):
    found = report(text)
    assert (found.diagnostics, found.checked, len(found.skipped)) == ([], 0, 1)


@pytest.mark.parametrize(
    "text",
    [
        'tl.inline_asm_elementwise("v_cvt_f32_f16 $0, $1;", "=v,v", [x])',
        '"""Like asm("popc.u32 %0, %0;" : "+r"(x))."""',
        "assert 'asm volatile(\"cp.async.ca' in source",
        "re.search('asm\\\\(\"popc.u32;', source)",
    ],
)
def test_other_strings_are_passed_over(text):
    found = report(text)
    assert (found.diagnostics, found.checked, found.skipped) == ([], 0, [])


def test_a_statement_that_is_called_pure_must_be():
    call = 'tl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], tl.int32, {}, 1)'
    assert marked(call.format(True)) == [("asm-missing-volatile", "mov.u32")]
    assert marked(call.format(False)) == marked(call.format("pure")) == []


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        ('llvm.inline_asm(t, [x], "not.b32 $0, $1; or.b32 $0, $0, $1;", "=r,r")', '"=&r,r"'),
        (
            """S = '#define F asm("not.b32 %0, %1; or.b32 %0, %0, %1;" : "=r"(x) : "r"(y))'""",
            '"=&r"',
        ),
    ],
)
def test_a_fix_edits_the_string_and_runs_nothing(cli, tmp_path, text, mended):
    path = tmp_path / "k.py"
    path.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{text}\n")
    assert cli("check", "--fix", path).exit_code == 0
    assert mended in path.read_text() and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "body",
    [
        't = "b64" if w else "b32"\n  if not w:\n    return A("=r,r")\n  return A("=r,l")',
        't = "b64" if n == 64 else "b32"\n  if n > 32:\n    A("=r,l")\n  else:\n    A("=r,r")',
        't = ""\n  if w:\n    t = "b32"\n  assert t\n  A("=r,r")',
        't = "u32"\n  if t := g():\n    A("=r,r")',
        'global t\n  t = "u32"\n  g()\n  A("=r,r")',
    ],
)
def test_text_that_never_reaches_the_call_gives_no_error(body):
    found = report(
        "def f():\n  " + body.replace("A(", 'llvm.inline_asm(r, v, f"popc.{t} $0, $1;", ')
    )
    assert found.diagnostics == [] and found.checked + len(found.skipped) == body.count("A(")


def test_the_strings_of_a_file_share_their_scopes():
    found = report("""s = 'asm volatile("{ .reg .b32 t;");'\ns += 'asm("not.b32 t, t; }");'""")
    assert (found.diagnostics, found.checked) == ([], 2)


def test_a_string_that_is_only_searched_for_is_left_alone():
    found = report("""OLD = 'asm("popc.u32 %0, %0;" : "+r"(x));'\nnew = source.replace(OLD, "")""")
    assert (found.diagnostics, found.checked) == ([], 0)


@pytest.mark.parametrize(
    ("before", "inside", "after", "left"),
    [("", "", "", 2), ("#", "", "", 0), ("", "//", "", 1), ("", "", "#", 0)],
)
def test_a_comment_reaches_into_a_long_string(before, inside, after, left):
    before, inside, after = (x and f"{x} ptxtool: ignore[I005]" for x in (before, inside, after))
    line = 'asm("popc.u32 %0, %0;" : "+r"(x));'
    text = f"import a\n{before}\nS = '''\n{line} {inside}\n{line}\n''' {after}\n"
    assert len(report(text).diagnostics) == left


def test_a_call_through_partial_is_checked():
    text = "ia = functools.partial(tl.inline_asm_elementwise, pack=1)\n"
    assert marked(text + 'ia("popc.u32 $0, $1;", "=r,r", [x], tl.int32)')[0][1] == ".u32"
