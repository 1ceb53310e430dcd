"""The optimisations that a compiled kernel shows, in its remarks or, for a GPU, in its PTX."""

from __future__ import annotations

import re
from typing import Any

_RAISING = {
    "pointers raised to a view": "taken as a view",
    "pointers kept": "no view",
}
_CPU = {
    "blocks merged": "run as one",
    "blocks reordered": "along grid axis [12] first",
    "blocks kept in order": "they synchronise",
    "micro-kernel": "micro-kernel",
    "dot-product instructions": "micro-kernel of (?!multiply-add)",
    "left operand read in place": "A in place",
    "left operand kept": "A kept",
    "packed operand reused": "reused across blocks",
    "rows or columns clipped": "; (rows|columns).* clipped",
    "depth clipped": "depth clipped",
    "epilogue": "an epilogue",
}
_GPU = {
    "wgmma": r"wgmma\.mma_async",
    "mma.sync": r"mma\.sync",
    "product without tensor cores": "no tensor cores",
    "ring filled by a loader": "a loader warp's TMA into",
    "ring filled by TMA": "^TMA into",
    "ring filled by cp.async": "^cp.async into",
    "store by TMA": r"bulk\.tensor\.\dd\.global",
    "roaming tensor map": "tells TMA where",
    "lanes traded": r"selp.*\n(.*xor.b32.*\n)?.*shfl\.sync\.idx",
    "load a trip early": "a trip early",
    "product in flight": "stays in flight",
    "product turned": "as its transpose",
    "loop rotated": "is rotated",
    "left operand held": "stays in registers",
    "blocks persistent": "are persistent",
    "blocks paired": "by multicast",
    "blocks merged": "run as one",
    "longest blocks first": "start first",
}
PATTERNS = {
    "interpreter": _RAISING,
    "cpu": _RAISING | _CPU,
    "emulator": _RAISING | _GPU,
    "gpu": _RAISING | _GPU,
    "cutile": {},
    "bytecode": {},
}


def fired(compiled: Any, device: str) -> frozenset[str]:
    if not (patterns := PATTERNS[device]):
        return frozenset()
    lines = [remark.text for remark in compiled.remarks]
    text = "\n".join([*lines, compiled.assembly] if device in ("emulator", "gpu") else lines)
    return frozenset(name for name, sign in patterns.items() if re.search(sign, text, re.MULTILINE))
