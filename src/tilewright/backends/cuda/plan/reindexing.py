"""Ops that only rename a tile's elements, as linear maps."""

from tilewright.backends.cuda.layout import Linear, permutation, projection
from tilewright.ir import Op, Value, ops

ONE_TO_ONE = (ops.RESHAPE, ops.PERMUTE)
VIEWS = (*ONE_TO_ONE, ops.BROADCAST)  # their results are read from their sources, when needed


def source_element(op: Op) -> Linear:
    """From an element of the result of a reshape, permute, broadcast or cat to its source."""
    source = op.operands[0].tile
    if op.kind is ops.RESHAPE:
        return Linear.identity(source.size)
    if op.kind is ops.PERMUTE:
        return permutation(source.shape, op["permutation"]).inverse()
    return projection(op.result.shape, source.shape)


def root_of(value: Value) -> Value:
    """What the value is a reshaping or permutation of; perhaps itself."""
    while value.producer and value.producer.kind in ONE_TO_ONE:
        value = value.producer.operands[0]
    return value


def source_of(value: Value) -> Value:
    """The same, through broadcasts too."""
    while value.producer and value.producer.kind in VIEWS:
        value = value.producer.operands[0]
    return value


def root_element(value: Value) -> Linear:
    """From the value's elements to those of `root_of(value)`."""
    to_root = Linear.identity(value.tile.size)
    while value.producer and value.producer.kind in ONE_TO_ONE:
        to_root = to_root.then(source_element(value.producer))
        value = value.producer.operands[0]
    return to_root


def final_uses(value: Value, users: dict[Value, list[Op]]) -> list[tuple[Op, Value]]:
    """Each op that uses the value or a view of it, with the operand that it takes."""
    uses, pending = [], [value]
    while pending:
        operand = pending.pop()
        for user in users.get(operand, ()):
            if user.kind in VIEWS:
                pending.append(user.result)
            else:
                uses.append((user, operand))
    return uses
