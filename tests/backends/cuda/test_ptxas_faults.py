"""Integer kernels that ptxas 13.0 gets wrong from the obvious PTX. Only a GPU shows that."""

import re

import numpy as np
import pytest

import tilewright as ct
from tests.pitfalls.running import elementwise

FUNCTIONS = {
    "greatest of a negation": lambda m, a, b, c: m.maximum(m.maximum(a, -b), c),
    "least of a negation": lambda m, a, b, c: m.minimum(m.minimum(a, 0 - b), c),
    "greatest of a product": lambda m, a, b, c: m.maximum(m.maximum(a, b * -1), c),
    "widened negation": lambda m, a, b, c: -a,
    "widened difference": lambda m, a, b, c: (b - b) - a,
    "widened magnitude": lambda m, a, b, c: abs(a),
    "sign of a negation": lambda m, a, b, c: -a < 0,
    "sign of a magnitude": lambda m, a, b, c: abs(a) < 0,
}


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_negations_and_extremes_wrap(gpu, name, dtype):
    function, limits = FUNCTIONS[name], np.iinfo(dtype)
    numbers = np.array([limits.min, -5, 3, limits.max], dtype)
    inputs = [each.ravel() for each in np.meshgrid(numbers, numbers, numbers)]
    found = elementwise(gpu, lambda a, b, c: function(ct, a, b, c), *inputs, dtype=np.int64)
    np.testing.assert_array_equal(found, function(np, *inputs))


@ct.kernel
def greatest_negation(out):
    ct.store(out, (0,), ct.max(ct.abs(ct.load(out, (0,), (1024,))) * -1, keepdims=True))


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_a_reduction_of_negations(gpu, dtype):
    x = np.arange(1024, dtype=dtype)[::-1].copy()
    assert not re.search(r"(max|abs)\.s", ct.compile(greatest_negation, (x,)).assembly)
    gpu.launch((1,), greatest_negation, (x,))
    assert x[0] == 0
