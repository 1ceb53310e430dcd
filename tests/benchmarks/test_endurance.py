"""A short run of the endurance test."""

import os
import sys

import pytest

from benchmarks import endurance
from tests.backend import BACKENDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def too_much(rises):
    if "PYTEST_XDIST_WORKER" in os.environ:
        rises.pop("card MB", None)  # which counts the other workers' too
    return {name: rise for name, rise in rises.items() if rise > endurance.SLACK[name]}


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_launches_and_kernels_leave_everything_level(name):
    with BACKENDS[name].active():
        assert too_much(endurance.growth("launches", endurance.launches(variety=128), 5000)) == {}
        kernels = 25 if name == "cpu" else 250  # a GPU's modules are unloaded fifty at a time
        assert too_much(endurance.growth("kernels", endurance.kernels(), kernels)) == {}
