"""Converting a float32 for tensor cores is free: they ignore its low bits, and TMA can round it.

A tile that is loaded for nothing else is loaded as tf32, and can go from a ring straight to them.
"""

from __future__ import annotations

from dataclasses import replace

from tilewright.backends.cuda.lower.editing import home_of, inserting, replace_uses
from tilewright.backends.cuda.plan.access import LOADS, Accesses, is_all_zero_bits, is_tf32_operand
from tilewright.backends.cuda.plan.reindexing import VIEWS, final_uses
from tilewright.ir import Entry, Op, Value, emit, ops, users
from tilewright.ir.types import TF32, PointerType

Users = dict[Value, list[Op]]


def skip_truncations(entry: Entry) -> None:
    used_by = users(entry.body)
    idle = [op for op in entry.body.walk() if is_tf32_operand(op, "zero", used_by)]
    for load in [op for op in entry.body.walk() if op.kind in LOADS] if idle else []:
        uses = [user for user, _ in final_uses(load.result, used_by)]
        if uses and set(uses).issubset(idle):
            with inserting(home_of(entry, load), before=load):
                _load_as_tf32(load)
            _rename(load.result, used_by)
    _drop(entry, idle)


def skip_roundings(entry: Entry, accesses: Accesses) -> None:
    """Such a load's view keeps its float32, so the entry is valid again only with its rings."""
    used_by, idle = users(entry.body), []
    for load, access in accesses.items():
        if load.kind in LOADS and access.tile != load.result.tile:
            idle += [user for user, _ in final_uses(load.result, used_by)]
            _rename(load.result, used_by)
    _drop(entry, idle)


def _drop(entry: Entry, idle: list[Op]) -> None:
    new = {}
    for op in idle:
        with inserting(home_of(entry, op), before=op):
            source = op["source"]
            loaded = source.tile.dtype is TF32
            new[op.result] = source if loaded else emit(ops.BITCAST, source, result=op.result.tile)
    if new:
        replace_uses(entry.body, new)
    for op in idle:
        home_of(entry, op).ops.remove(op)


def _load_as_tf32(load: Op) -> None:
    if load.kind is ops.LOAD_PTR:
        load["pointers"] = _to_tf32(load["pointers"])
        if (padding := load["padding"]) and not is_all_zero_bits(padding):
            load["padding"] = emit(ops.BITCAST, padding, result=padding.tile.with_dtype(TF32))
        else:
            load["padding"] = None
        return
    tiled = load["view"].producer
    whole = tiled["tensor"].producer
    type = replace(whole["result"], dtype=TF32)
    tensor = emit(
        whole.kind, _to_tf32(whole["base"]), whole["shape"], whole["strides"], result=type
    )
    load["view"] = emit(tiled.kind, tensor, result=replace(tiled["result"], tensor=type))


def _to_tf32(pointers: Value) -> Value:
    return emit(ops.PTR_TO_PTR, pointers, result=pointers.tile.with_dtype(PointerType(TF32)))


def _rename(tile: Value, used_by: Users) -> None:
    """Change the element type of a tile and of its views."""
    tile.type = tile.tile.with_dtype(TF32)
    for user in used_by.get(tile, ()):
        if user.kind in VIEWS:
            _rename(user.result, used_by)
            if "result" in user.attrs:
                user["result"] = user.result.type
