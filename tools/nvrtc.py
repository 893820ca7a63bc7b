"""CUDA C++ to PTX through NVRTC, for the tests and the benchmarks."""

from cuda.bindings import nvrtc


class CompileError(Exception):
    """NVRTC refused the source; the message is its log."""


def compile_cuda(source: str, arch: str, *options: str) -> str:
    """The PTX of CUDA C++ for a target such as `sm_90`."""
    words = [each.encode() for each in (f"-arch={arch.replace('sm_', 'compute_')}", *options)]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"source.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(words), words)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(
                _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            )
        return _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _text(program, size_of, fill) -> str:
    """One of a program's outputs, which NVRTC writes into the caller's buffer."""
    buffer = b" " * size_of(program)[1]
    fill(program, buffer)
    return buffer.rstrip(b"\0").decode()
