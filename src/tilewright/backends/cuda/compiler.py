"""The CUDA back end's pipeline."""

from dataclasses import replace
from functools import partial

from tilewright.backends import Observer, Remark, ignore
from tilewright.backends.cuda.emit import emit_program
from tilewright.backends.cuda.emit.floats import is_native
from tilewright.backends.cuda.emit.shared import OutOfSharedMemory
from tilewright.backends.cuda.limits import check_tiles
from tilewright.backends.cuda.lower import apply_schedule
from tilewright.backends.cuda.lower.masks import skip_masks
from tilewright.backends.cuda.lower.operands import place_operands
from tilewright.backends.cuda.lower.printing import cut_prints
from tilewright.backends.cuda.lower.products import choose_products
from tilewright.backends.cuda.lower.sums import defer_sums
from tilewright.backends.cuda.lower.tf32 import skip_roundings, skip_truncations
from tilewright.backends.cuda.lower.turning import turn_products
from tilewright.backends.cuda.plan import Plan
from tilewright.backends.cuda.plan.access import plan_accesses
from tilewright.backends.cuda.plan.choices import Choices
from tilewright.backends.cuda.plan.layouts import plan_layouts
from tilewright.backends.cuda.plan.schedule import plan_schedule
from tilewright.backends.cuda.program import CudaProgram
from tilewright.backends.cuda.targets import Target, find_target
from tilewright.ir import Entry, UnsupportedError, ops, verify
from tilewright.passes.dead_code import remove_dead_code
from tilewright.passes.expand import expand
from tilewright.passes.expand.composites import expand_composites
from tilewright.passes.numbering import number_values
from tilewright.passes.rejoin import rejoin_loops

# Each time that shared memory runs out, one more is given up. With none, all but foreign code fits.
_SAVINGS = (
    {"stages": 2, "merge": False},
    {"stages": 1, "loader": False},
    {"tensor_cores": False},
)


def compile_entry(entry: Entry, target: str | None, observe: Observer = ignore) -> CudaProgram:
    gpu, choices = find_target(target), Choices.of(entry)
    check_tiles(entry)
    rejoin_loops(entry)
    cut_prints(entry)
    expand_composites(entry)
    for saving in _SAVINGS:
        try:
            return _compile(entry.clone(), gpu, choices, observe)
        except OutOfSharedMemory:
            choices = replace(choices, **saving)
    try:
        return _compile(entry, gpu, choices, observe)
    except OutOfSharedMemory as error:
        calls = [op for op in entry.body.walk() if op.kind in ops.CALLS]
        reason = f"the tiles and variables of foreign functions need {error}; use smaller tiles"
        raise UnsupportedError(reason, calls[0].location) from None


def _compile(entry: Entry, target: Target, choices: Choices, observe: Observer) -> CudaProgram:
    remarks: list[Remark] = []
    refusal = None if choices.tensor_cores else "the operands do not fit in shared memory"
    choose_products(entry, target, refusal, remarks)
    skip_truncations(entry)
    skip_masks(entry)
    defer_sums(entry)
    expand(entry, partial(is_native, target))  # after the products, which add conversions
    number_values(entry)
    remove_dead_code(entry)
    observe("expand", entry)

    accesses = plan_accesses(entry, target, remarks)
    observe("access plan", accesses)
    skip_roundings(entry, accesses)
    turn_products(entry, accesses, remarks)
    place_operands(entry, accesses)
    schedule = plan_schedule(entry, target, accesses, choices, remarks)
    remarks += schedule.remarks(entry.location)
    observe("schedule", schedule)
    apply_schedule(entry, schedule, accesses, choices)
    verify(entry)
    observe("pipeline", entry)
    layouts = plan_layouts(entry, target, accesses, schedule.threads)
    observe("layout plan", layouts)
    return emit_program(entry, Plan(target, accesses, schedule, layouts), remarks)
