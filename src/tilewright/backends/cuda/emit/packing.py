"""Elements packed into the words that loads, stores and tensor cores move.

`split` and `join` remember each other, so elements that are only moved are never unpacked.
"""

from collections.abc import Sequence

from tilewright.backends.cuda.emit.ptx import Ptx, Reg, vector
from tilewright.ir.types import I1, ElementType


def joined(ptx: Ptx, low: Reg, high: Reg, bits: int) -> Reg | None:
    """The register that they were split from, if they were."""
    whole: Reg | None = ptx.recall(("joined", low, high, bits))
    return whole


def join(ptx: Ptx, low: Reg, high: Reg, bits: int) -> Reg:
    """Two values of `bits` bits side by side."""
    if whole := joined(ptx, low, high, bits):
        return whole
    if bits > 8:
        return ptx.pure(2 * bits, f"mov.b{2 * bits}", vector((low, high)))
    return ptx.pure(
        16, "or.b16", ptx.pure(16, "and.b16", low, 0xFF), ptx.pure(16, "shl.b16", high, 8)
    )


def split(ptx: Ptx, word: Reg, bits: int) -> tuple[Reg, Reg]:
    """The low and the high `bits` bits."""
    if bits > 8:
        low, high = ptx.define(bits, 2, f"mov.b{2 * bits}", word)
    else:
        low, high = word, ptx.pure(16, "shr.u16", word, 8)
    ptx.memo["joined", low, high, bits] = word
    return low, high


def word_shape(dtype: ElementType, count: int) -> tuple[int, int, str]:
    """For one access to `count` elements: the registers' width, their number, and the suffix."""
    total = 8 * dtype.nbytes * count
    if total == 8:
        return 16, 1, "u8"
    width = max(8 * dtype.nbytes, min(total, 32))
    words = total // width
    return width, words, f"v{words}.b{width}" if words > 1 else f"b{width}"


def to_words(ptx: Ptx, elements: Sequence[Reg], dtype: ElementType) -> list[Reg]:
    regs = [ptx.resize(reg, 1, 16) for reg in elements] if dtype is I1 else list(elements)
    bits = 8 * dtype.nbytes
    if bits == 8 and len(regs) >= 4:
        places = [ptx.recall(("byte", reg)) for reg in regs]
        if all(places):
            return [_pick_bytes(ptx, places[at : at + 4]) for at in range(0, len(regs), 4)]
    while bits < 32 and len(regs) > 1:
        regs = [join(ptx, regs[at], regs[at + 1], bits) for at in range(0, len(regs), 2)]
        bits *= 2
    return regs


def note_bytes(ptx: Ptx, words: Sequence[Reg], elements: Sequence[Reg]) -> None:
    """If they are the bytes of words that never change, `to_words` can regroup them in one step."""
    if len(elements) == 4 * len(words):
        for at, reg in enumerate(elements):
            ptx.memo["byte", reg] = words[at // 4], at % 4


def _pick_bytes(ptx: Ptx, places: Sequence[tuple[Reg, int]]) -> Reg:
    words = list(dict.fromkeys(word for word, _ in places))
    if len(words) > 2:  # as in a transposition, where the spare bytes serve a neighbour
        (a, i), (b, j), (c, k), (d, m) = places
        first = _pick_bytes(ptx, [(a, i & 2), (b, j & 2), (a, i | 1), (b, j | 1)])
        second = _pick_bytes(ptx, [(c, k & 2), (d, m & 2), (c, k | 1), (d, m | 1)])
        picks = (first, i % 2 * 2), (first, j % 2 * 2 + 1), (second, k % 2 * 2)
        return _pick_bytes(ptx, [*picks, (second, m % 2 * 2 + 1)])
    code = sum(4 * words.index(word) + byte << 4 * at for at, (word, byte) in enumerate(places))
    return words[0] if code == 0x3210 else ptx.pure(32, "prmt.b32", words[0], words[-1], code)


def from_words(ptx: Ptx, words: Sequence[Reg], dtype: ElementType, count: int) -> list[Reg]:
    regs = list(words)
    while len(regs) < count:
        bits = 8 * dtype.nbytes * count // len(regs) // 2
        regs = [half for word in regs for half in split(ptx, word, bits)]
    if dtype is I1:
        return [ptx.pure(1, "setp.ne.u16", ptx.pure(16, "and.b16", reg, 0xFF), 0) for reg in regs]
    return regs


def operand(words: Sequence[Reg]) -> str:
    return words[0] if len(words) == 1 else vector(words)
