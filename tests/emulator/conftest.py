"""Runs small kernels on the emulator and, where there is one, on the GPU."""

import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each device in turn, for a test whose expected values the hardware must give too."""
    return request.param
