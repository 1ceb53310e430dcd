"""Every way to write a product, under every kind of plan."""

import pytest

import tilewright as ct
from tests.backend import BACKENDS
from tests.backends.cuda import located_products, unusual_products  # noqa: F401  (more CASES)
from tests.backends.cuda.products import CASES
from tests.emulator.ptxas import assemble

PLANS = {
    "default": {},
    "no_loader": {"loader": False, "rotate": True},
    "not_rotated": {"loader": True, "rotate": False, "stages": 2},
    "persistent": {"loader": True, "rotate": True, "blocks": 1},
    "clusters": {"loader": True, "blocks": 1, "cluster": 2},
    "cautious": {"caution": 3},
    "sm_80": {"target": "sm_80"},
    "sm_75": {"target": "sm_75"},
}
EVERY_PAIR = [(name, plan) for name in CASES for plan in PLANS]
# The emulator is slow, so each case meets about half of the plans there.
SOME_PAIRS = [
    pair for at, pair in enumerate(EVERY_PAIR) if (at + at // len(PLANS)) % 2 or at % 8 == 0
]


@pytest.mark.parametrize(("name", "plan"), SOME_PAIRS)
def test_the_result_is_exact_in_the_emulator(force, name, plan):
    force(**PLANS[plan])
    CASES[name]().check(BACKENDS["emulator"])


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "plan"), EVERY_PAIR)
def test_the_result_is_exact_on_a_gpu(force, name, plan):
    force(**PLANS[plan])
    CASES[name]().check(BACKENDS["cuda"])


@pytest.mark.parametrize("plan", ["default", "clusters"])
@pytest.mark.parametrize("name", CASES)
def test_ptxas_serialises_no_product(force, name, plan):
    case, target = CASES[name](), force(**PLANS[plan])
    assert assemble(ct.compile(case.kernel, case.args, target).assembly).notes == ()
