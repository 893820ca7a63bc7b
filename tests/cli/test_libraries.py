"""Several modules as one program: libraries, bitcode, libdevice, and outputs other than cubins."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ptxtool

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"


def caller(name, type="f32", before=""):
    """A kernel that replaces each element with what a function makes of it."""
    size = int(type[1:]) // 8
    return f"""{HEAD}{before}
.extern .func (.param .b{8 * size} y) {name}(.param .b{8 * size} x);
.visible .entry k(.param .u64 p) {{
    .reg .b32 t; .reg .b64 a; .reg .{type} v;
    ld.param.u64 a, [p]; mov.u32 t, %tid.x; mad.wide.u32 a, t, {size}, a;
    ld.global.{type} v, [a];
    {{ .param .b{8 * size} x; .param .b{8 * size} y; st.param.{type} [x], v;
       call (y), {name}, (x); ld.param.{type} v, [y]; }}
    st.global.{type} [a], v;
}}
"""


def library(linkage="visible", factor="2.0"):
    """`scale` multiplies by a private variable, which every such library calls `factor`."""
    return f"""{HEAD}.global .f32 factor = {factor};
.{linkage} .func (.param .b32 y) scale(.param .b32 x) {{
    .reg .f32 v, f; ld.param.f32 v, [x]; ld.global.f32 f, [factor]; mul.f32 v, v, f;
    st.param.f32 [y], v;
}}
"""


def ran(sources, values):
    values = np.array(values)
    ptxtool.run(sources, values, block=len(values), device="cpu")
    return values


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("libraries", "factor"),
    [([library()], 2), ([library("weak", "5.0"), library(factor="3.0")], 3)],
)
def test_run_links_as_the_linker_does(run_ptxas, cli, lay, libraries, factor, order):
    sources = [caller("scale", before=".global .f32 factor = 9.0;"), *libraries][::order]
    assert ran(sources, np.float32([1, 2])).tolist() == [factor, 2 * factor]
    lay({f"{number}.ptx": text for number, text in enumerate(sources)})
    assert cli("build", *(f"{n}.ptx" for n in range(len(sources))), "-o", "all.ptx").exit_code == 0
    assert run_ptxas(Path("all.ptx").read_text(), "sm_80").returncode == 0
    assert ran(Path("all.ptx"), np.float32([1])).tolist() == [factor]


def test_two_definitions_are_refused():
    with pytest.raises(ptxtool.PtxError, match="scale"):
        ran([caller("scale"), library(), library()], np.float32([1]))


ALIASED = library().replace("scale", "real") + (
    ".visible .func (.param .b32 y) scale(.param .b32 x);\n.alias scale, real;"
)
LABELLED = library().replace("ld.param.f32 v,", "bra k; k: ld.param.f32 v,")


@pytest.mark.parametrize("text", [ALIASED, LABELLED])
def test_an_alias_defines_and_a_label_is_private(run_ptxas, cli, lay, text):
    lay({"k.ptx": caller("scale"), "lib.ptx": text})
    assert cli("build", "k.ptx", "lib.ptx", "-o", "all.ptx").exit_code == 0
    assert run_ptxas(Path("all.ptx").read_text(), "sm_80").returncode == 0
    assert ran([caller("scale"), text], np.float32([1])).tolist() == [2]


@pytest.mark.parametrize(
    "sources",
    [
        [caller("scale"), library().replace(".param .b32", ".param .f32")],
        [
            caller("scale", before=".extern .global .f32 v[4];").replace("[a]", "[v]", 1),
            library() + ".visible .global .f32 v[2];",
        ],
        [
            caller("scale").replace("sm_80", "sm_90a"),
            library().replace("sm_80", "sm_100a").replace("8.0", "8.7"),
        ],
    ],
)
def test_run_refuses_what_the_linker_refuses(sources):
    for act in (lambda: ptxtool.build(*sources), lambda: ran(sources, np.float32([1]))):
        with pytest.raises((ptxtool.PtxError, ValueError)):
            act()


def test_joined_ptx_keeps_each_files_source_lines(cli, lay):
    def located(text, name):
        return text.replace("ld.param.", ".loc 1 7 0\nld.param.", 1) + f'.file 1 "{name}"\n'

    faulty = library().replace("[factor]", "[factor+4096]")
    lay({"k.ptx": located(caller("scale"), "k.cu"), "lib.ptx": located(faulty, "lib.cu")})
    assert cli("build", "k.ptx", "lib.ptx", "-o", "all.ptx").exit_code == 0
    assert "lib.cu:7" in cli("run", "all.ptx", "--device", "cpu", "-a", "zeros:f32:1").stderr


def test_a_fault_is_shown_in_its_own_file(cli, lay):
    lay({"k.ptx": caller("scale"), "lib.ptx": library().replace("[factor]", "[factor+4096]")})
    done = cli("run", "k.ptx", "lib.ptx", "--device", "cpu", "-a", "zeros:f32:1")
    assert done.exit_code == 1 and "lib.ptx:6" in done.stderr


@pytest.mark.parametrize(
    ("name", "type", "exact", "ulps"),
    [
        ("sqrtf", "f32", np.sqrt, 0),
        ("expf", "f32", np.exp, 2),
        ("erf", "f64", np.vectorize(math.erf), 2),
    ],
)
def test_libdevice_is_linked(name, type, exact, ulps):
    dtype, text = np.dtype(f"float{type[1:]}"), caller(f"__nv_{name}", type)
    values = np.random.default_rng(0).uniform(0, 4, 256).astype(dtype)
    expected = exact(values.astype("float64")).astype(dtype)
    assert np.all(np.abs(ran(text, values) - expected) <= ulps * np.spacing(expected))
    typed = text.replace(f".param .b{type[1:]}", f".param .{type}")
    assert [x.name for each in (text, typed) for x in ptxtool.build(each).kernels] == ["k", "k"]


IR = """
declare float @__nv_sqrtf(float)
define ptx_kernel void @k(ptr %p) {
  %x = load float, ptr %p
  %y = call float @__nv_sqrtf(float %x)
  store float %y, ptr %p
  ret void
}"""


def test_ir_and_bitcode_get_libdevice_inlined(cli, lay):
    lay({"k.ll": IR})
    Path("k.bc").write_bytes(ptxtool.lower(Path("k.ll"), emit="bitcode"))
    for name in ("k.ll", "k.bc"):
        assert cli("build", name, "-o", "k.ptx").exit_code == 0
        assert (
            "sqrt.rn.f32" in Path("k.ptx").read_text() and "call" not in Path("k.ptx").read_text()
        )
        assert ran(Path(name), np.float32([9])).tolist() == [3]


def test_an_input_that_defines_a_libdevice_name_wins(lay):
    lay({"k.ll": IR})
    sources = [Path("k.ll"), library().replace("scale", "__nv_sqrtf")]
    assert ran(sources, np.float32([9])).tolist() == [18]


def test_bitcode_remembers_its_target(lay):
    Path("k.bc").write_bytes(ptxtool.lower(library(), arch="sm_90a", emit="bitcode"))
    assert list(ptxtool.build(Path("k.bc")).cubins) == ["sm_90a"]


def test_damaged_bitcode_and_unknown_functions_are_refused(cli, lay):
    lay({"k.ptx": caller("__nv_nonsense")})
    Path("k.bc").write_bytes(b"BC\xc0\xde" + bytes(range(40)))
    for name, words in (("k.bc", "k.bc"), ("k.ptx", "__nv_nonsense")):
        done = cli("build", name)
        assert done.exit_code == 1 and words in done.output


HELPERS = """
from ptxtool import Pointer, device, f32, pred, s8

@device
def square(x):
    return x * x

@device
def scale(x: f32) -> f32:
    if x < 0:
        return 0
    return square(x) + 1

@device
def put(to: Pointer[s8], value: s8, wanted: pred):
    if wanted:
        to[0] = value
"""


def test_typed_helpers_are_a_library(lay):
    lay({"lib.py": HELPERS})
    sources = [caller("scale"), Path("lib.py")]
    assert ran(sources, np.float32([-2, 3])).tolist() == [0, 10]
    assert ptxtool.build(*sources).cubin
    lowered = ptxtool.lower(Path("lib.py"))
    assert "float @scale(float" in lowered and "@put(" in lowered and "@square" not in lowered


def test_a_helper_that_no_kernel_calls_is_checked_alone_or_counted(cli, lay):
    more = """
@device
def unset(x: f32) -> f32:
    return ptxtool.inline_ptx("{ .reg .f32 t; add.f32 $0, $1, t; }", x, returns=f32)

@device
def cube(x):
    return x**3
"""
    user = "from ptxtool import *\nfrom lib import cube\n@kernel\ndef k(x: Array[f32]):\n"
    lay({"lib.py": f"import ptxtool{HELPERS}{more}", "user.py": user + "    x[0] = cube(x[0])\n"})
    alone = cli("check", "lib.py", "--show-skipped")
    assert "unwritten-register" in alone.stdout and "Not analysed: 1 helper." in alone.stderr
    assert "lib.py:24:5: skipped helper" in alone.stderr
    for _ in ("fresh", "from the cache"):
        assert "Not analysed" not in cli("check", "lib.py", "user.py").stderr


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("@device\ndef f(x: Array[f32]):\n    x[0] = ptx('bad')(x[0])", ["I001"]),
        ("@device\ndef f(x: f32):\n    return x << 1", ["K004"]),
        ("@device\ndef f(x: Array[f32]):\n    return sum(tuple(x))", []),
        ("@device\ndef f(x: f32):\n    return x, x", []),
        ("def make():\n    @device\n    def f(x: f32):\n        return x", []),
    ],
)
def test_a_lone_helper_is_blamed_only_for_what_no_kernel_could_mend(cli, lay, text, codes):
    lay({"lib.py": f"from ptxtool import Array, device, f32, ptx\n{text}\n"})
    done = cli("check", "--format", "json")
    assert [each["code"] for each in json.loads(done.stdout)] == codes
    assert ("Not analysed: 1 helper." in done.stderr) == (not codes)


def test_cuda_can_call_a_helper(lay):
    from tools.nvrtc import compile_cuda

    lay({"lib.py": HELPERS})
    source = """extern "C" __device__ void put(signed char *, signed char, bool);
        extern "C" __global__ void k(signed char *p) { put(p + threadIdx.x, -5, threadIdx.x); }"""
    sources = [compile_cuda(source, "sm_90", "-rdc=true"), Path("lib.py")]
    assert ran(sources, np.int8([1, 1])).tolist() == [1, -5]
    assert ptxtool.build(*sources).cubin


def test_a_library_takes_defines_and_refuses_a_name_that_ptx_lacks(cli, lay):
    lay({"lib.py": HELPERS.replace("+ 1", "+ BIAS"), "k.ptx": caller("scale")})
    assert cli("build", "lib.py", "k.ptx", "-D", "BIAS=5", "-o", "all.ptx").exit_code == 0
    assert ran(Path("all.ptx"), np.float32([3])).tolist() == [14]
    lay({"lib.py": HELPERS.replace("put", "größe")})
    assert "größe" in cli("lower", "lib.py").stderr


def test_halves_are_passed_as_cuda_passes_them(lay):
    from tools.nvrtc import compile_cuda

    lay({"lib.py": HELPERS.replace("f32", "f16")})
    source = """struct __align__(2) half { unsigned short bits; };
        extern "C" __device__ half scale(half);
        extern "C" __global__ void k(half *p) { *p = scale(*p); }"""
    sources = [compile_cuda(source, "sm_90", "-rdc=true"), Path("lib.py")]
    assert ran(sources, np.float16([3])).tolist() == [10]
    assert ptxtool.build(*sources).cubin


@pytest.mark.parametrize(
    ("type", "declared", "words"), [("b128", "__int128", 4), ("f16x2", "pair", 1)]
)
def test_wide_and_paired_values_are_passed_as_cuda_passes_them(lay, type, declared, words):
    from tools.nvrtc import compile_cuda

    helper = f"@device\ndef second(a: {type}, b: {type}) -> {type}:\n    return b\n"
    lay({"lib.py": f"from ptxtool import device, {type}\n{helper}"})
    source = f"""struct __align__(4) pair {{ unsigned short x, y; }}; typedef {declared} T;
        extern "C" __device__ T second(T, T);
        extern "C" __global__ void k(T *p) {{ if (!threadIdx.x) p[0] = second(p[0], p[1]); }}"""
    sources = [compile_cuda(source, "sm_90", "-rdc=true", "--device-int128"), Path("lib.py")]
    values = np.arange(2 * words, dtype=np.uint32)
    assert ran(sources, values).tolist() == 2 * values[words:].tolist()
    assert ptxtool.build(*sources).cubin


@pytest.mark.parametrize("order", [1, -1])
def test_a_mismatched_prototype_is_shown_in_both_files(cli, lay, order):
    lay({"k.ptx": caller("scale", "f64"), "lib.py": HELPERS})
    done = cli("build", *["k.ptx", "lib.py"][::order])
    assert done.exit_code == 1 and "k.ptx:11" in done.output and "lib.py:9" in done.output


USES_HEADER = r"""
#include <stdio.h>
#include "my-k.h"
int main(void) {
    const ptxtool_kernel *k = my_k_kernels;
    printf("%d %s %s %02x", my_k_kernel_count, k->name, k->arch, my_k_image[0]);
    for (unsigned i = 0; i < k->parameter_count; i++) {
        const ptxtool_parameter *p = k->parameters + i;
        printf(" %s:%s:%u:%u", p->name, p->type, p->offset, p->size);
    }
}"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(("archs", "magic"), [(["sm_80"], "7f"), (["sm_80", "sm_100"], "50")])
@pytest.mark.parametrize("size", [24, 5000])
def test_a_header_compiles_and_describes_the_kernel(cli, lay, archs, magic, size):
    entry = f".visible .entry k(.param .u8 a, .param .f64 b, .param .align 4 .b8 c[{size}]) {{}}"
    lay({"k.ptx": HEAD.replace("8.0", "8.7") + entry, "main.c": USES_HEADER})
    assert cli("build", "k.ptx", "-o", "my-k.h", *(f"--arch={x}" for x in archs)).exit_code == 0
    subprocess.run(["cc", "-std=c11", "-Wall", "-Werror", "main.c", "-o", "main"], check=True)
    printed = subprocess.run(["./main"], capture_output=True, text=True).stdout
    assert printed == f"{len(archs)} k sm_80 {magic} a:u8:0:1 b:f64:8:8 c:b8[{size}]:16:{size}"


@pytest.mark.parametrize("words", ["-o k.ll", "-o k.cu", "-o o.ptx --arch sm_80 --arch sm_90"])
def test_no_output_lies_about_what_it_holds(cli, lay, words):
    lay({"k.ptx": library()})
    assert cli("build", "k.ptx", *words.split()).exit_code == 2
    assert [each.name for each in Path().iterdir() if each.is_file()] == ["k.ptx"]
