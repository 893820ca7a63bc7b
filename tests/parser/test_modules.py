"""Small modules get ptxas's verdict.

Each line of modules.txt is a module after its header. `8.0 90a/90 ::` before it sets the version,
the target and the GPU; `R:` gives the header too; `B:` is a kernel's body, and `K{` opens one.
"""

import re
from pathlib import Path

import pytest

import ptxtool

KERNEL = """.visible .entry k() { .reg .pred %p<4>; .reg .b32 %r<9>; .reg .b64 %rd<9>;
.reg .f32 %f<4>; .reg .f64 %fd<4>; .reg .b16 %h<4>;
"""


def expand(line):
    version, target, arch = "9.5", "90", None
    if found := re.match(r"(\d\.\d) (\S+?)(?:/(\S+))? :: ", line):
        (version, target, arch), line = found.groups(), line[found.end() :]
    arch = arch or target.split(",")[0]
    arch = f"sm_{arch if int(arch.rstrip('af')) >= 75 else 75}"
    line = line.replace("\\n", "\n")
    if line.startswith("R:"):
        return f"{line[2:]}\n", arch
    line = (f"K{{{line[2:]} }}" if line.startswith("B:") else line).replace("K{", KERNEL)
    return f".version {version}\n.target sm_{target}\n.address_size 64\n{line}\n", arch


@pytest.mark.parametrize("line", Path(__file__).with_name("modules.txt").read_text().splitlines())
def test_verdict_is_that_of_ptxas(line, run_ptxas):
    text, arch = expand(line)
    done = run_ptxas(text, arch, "-c")
    found = ptxtool.check(text, arch=arch, select="error")
    assert bool(found) == bool(done.returncode), (found, done.stderr)
