"""An exported GPU kernel's C source: `launcher.c`, then the PTX, then the function.

It does what `CudaProgram.load` and `LibCuda` do, and the tests compare the two call by call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import resources

from tilewright.backends import ignore
from tilewright.backends.cuda import cuda_api, libcuda
from tilewright.backends.cuda.plan.choices import HINT_PREFIX
from tilewright.backends.cuda.program import EARLY_DRIVER, CudaProgram
from tilewright.backends.cuda.tensor_maps import Arithmetic, Expression, MapRecipe, Parameter
from tilewright.export import conditions
from tilewright.export.conditions import Apply, Check, Input, Named, Term, Word, parameter_name
from tilewright.export.header import prototype, write_header
from tilewright.export.interface import Argument, Array, Interface, Pointer
from tilewright.frontend.errors import TileCompilerExecutionError, TileUnsupportedFeatureError
from tilewright.language.dtypes import float32, float64
from tilewright.runtime.pipeline import CompiledKernel, generate_code

# These two have no row in `targets.py`, so their PTX runs on every GPU from sm_80 or sm_90 on.
_PORTABLE = (("sm_87", 80), ("sm_121", 90))
_PIECE_BYTES = 4000  # C99 promises strings of 4,095
_C_OPERATORS = {"addi": "+", "subi": "-", "muli": "*", "andi": "&"}
_ESCAPES = {ord(each): f"\\{each}" for each in '\\"?'} | {ord("\n"): "\\n", ord("\t"): "\\t"}

Compiler = Callable[[str], CompiledKernel]  # takes a target


@dataclass(frozen=True)
class Code:
    program: CudaProgram
    oldest: int  # the compute capabilities that it serves, such as 90
    newest: int | None


def compile_codes(compile_for: Compiler, targets: Iterable[str]) -> list[Code]:
    """In the order in which a GPU tries them: its own target's, then the portable ones."""
    codes = []
    for target in dict.fromkeys(targets):
        programs, number = _ever_more_cautious(compile_for(target)), int(target[3:])
        codes += [Code(program, number, number) for program in programs]
    (widest, oldest), (narrower, newer) = _PORTABLE
    try:
        portable = compile_for(widest)
    except (TileUnsupportedFeatureError, TileCompilerExecutionError):  # the latter, of foreign code
        portable, oldest = compile_for(narrower), newer
    return codes + [Code(program, oldest, None) for program in _ever_more_cautious(portable)]


def _ever_more_cautious(compiled: CompiledKernel) -> Iterator[CudaProgram]:
    """Only a GPU's driver can tell which is the first to fit its registers."""
    program, entry = compiled._general_program(), compiled._entry
    while True:
        assert isinstance(program, CudaProgram)
        yield program
        if not program.next_caution:
            return
        hints = entry.hints | {f"{HINT_PREFIX}caution": program.next_caution}
        program = generate_code(replace(entry, hints=hints), compiled._target, ignore)


def write_source(interface: Interface, codes: Sequence[Code], dependent: bool = False) -> str:
    """A `dependent` launch may start before the one ahead of it in the stream has ended."""
    values = sum(each.words if isinstance(each, Array) else 1 for each in interface.arguments)
    lines = [
        write_header(interface, on_gpu=True),  # in full, so that the file stands alone
        f"#define TW_VALUES {values + len(conditions.GRID)}",
        f"#define TW_MOST_MAPS {max(len(code.program.maps) for code in codes)}",
        f"#define TW_HARMLESS_SPILL_BYTES {libcuda.HARMLESS_SPILL_BYTES}",
        f"#define TW_SERIALISED {_string(libcuda.SERIALISED)}\n",
        resources.files(__package__).joinpath("launcher.c").read_text(encoding="ascii"),
        "/* ---- The kernel */\n",
    ]
    for number, code in enumerate(codes):
        lines += _ptx(number, code.program.assembly)
        lines += _maps(number, code.program.maps)
    lines.append("static const tw_code tw_codes[] = {")
    lines += (_code(number, code, dependent) for number, code in enumerate(codes))
    lines += ("};\n", *_function(interface, len(codes)))
    return "\n".join(lines)


# ---- Codes


def _ptx(number: int, text: str) -> Iterator[str]:
    yield f"static const char *const tw_ptx_{number}[] = {{"
    for start in range(0, len(text), _PIECE_BYTES):
        piece = text[start : start + _PIECE_BYTES]
        yield "\n".join(f"    {_string(line)}" for line in piece.splitlines(keepends=True)) + ","
    yield "    NULL};\n"


def _maps(number: int, recipes: Sequence[MapRecipe]) -> Iterator[str]:
    if not recipes:
        return
    yield f"static void tw_maps_{number}(const int64_t *values, tw_map *maps) {{"
    for place, recipe in enumerate(recipes):
        shape = ", ".join(map(_unsigned, recipe.shape))
        strides = ", ".join(f"{_unsigned(each)} * {recipe.itemsize}" for each in recipe.strides)
        fields = (
            cuda_api.DATA_TYPES[recipe.itemsize, recipe.rounds],
            cuda_api.SWIZZLE_OF_BYTES[recipe.swizzle],
            len(recipe.shape),
            _unsigned(recipe.address),
            *(f"{{{each}}}" for each in (shape, strides or 0, ", ".join(map(str, recipe.box)))),
        )
        yield f"    tw_map map{place} = {{{', '.join(map(str, fields))}}};"
        yield f"    maps[{place}] = map{place};"
    yield "}\n"


def _unsigned(expression: Expression) -> str:
    return f"(uint64_t){_expression(expression)}"


def _expression(expression: Expression) -> str:
    match expression:
        case Parameter(index):
            return f"values[{index}]"
        case Arithmetic("mini" | "maxi" as name, lhs, rhs):
            return f"tw_{name[:3]}({_expression(lhs)}, {_expression(rhs)})"
        case Arithmetic(name, lhs, rhs, dtype):
            return f"(int{dtype.bits}_t)({_unsigned(lhs)} {_C_OPERATORS[name]} {_unsigned(rhs)})"
    return "INT64_MIN" if expression == -(2**63) else str(expression)


def _code(number: int, code: Code, dependent: bool) -> str:
    program, dealing = code.program, code.program.dealing
    early_from = 1000 * EARLY_DRIVER[0] + 10 * EARLY_DRIVER[1] if program.waits_first else None
    fields = (
        *(code.oldest, code.newest or "TW_NEVER", f"tw_ptx_{number}", _string(program.name)),
        *(program.threads, program.shared_bytes),
        0 if dependent and program.can_wait else early_from or "TW_NEVER",
        "true" if program.next_caution else "false",
        *(dealing.resident, dealing.cluster, dealing.merged),
        *(len(program.maps), f"tw_maps_{number}" if program.maps else "NULL"),
    )
    return f"    {{{', '.join(map(str, fields))}}},"


def _string(text: str) -> str:
    return f'"{text.encode("ascii", "backslashreplace").decode().translate(_ESCAPES)}"'


# ---- The function


def _function(interface: Interface, code_count: int) -> Iterator[str]:
    arguments, body = interface.arguments, _Body()
    names = list(map(parameter_name, range(len(arguments))))
    body.require(conditions.grid_checks())
    body.leave_if(body.term(conditions.has_no_blocks()), "TW_OK", "success")
    body.require(conditions.argument_checks(arguments))

    body.lines.append("int64_t values[TW_VALUES] = {0}, *next = values;")
    body.lines += map(_passing, arguments, names)
    body.lines += (f"*next++ = {axis};" for axis in conditions.GRID)
    body.lines.append(f"return tw_launch(tw_codes, {code_count}, stream, values);")
    yield prototype(interface, True, names) + " {"
    yield from (f"    {line}" for line in body.lines)
    yield "}\n"


def _passing(argument: Argument, name: str) -> str:
    """A tensor map's recipe takes every integer for a signed one."""
    if isinstance(argument, Array):
        return f"memcpy(next, {name}, sizeof *{name}), next += {argument.words};"
    if isinstance(argument, Pointer) or argument.dtype in (float32, float64):
        return f"memcpy(next++, &{name}, sizeof {name});"
    return f"*next++ = (int{8 * argument.dtype.ir.nbytes}_t){name};"


class _Body:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._declared: set[str] = set()

    def require(self, checks: Iterable[Check]) -> None:
        for check in checks:
            self.leave_if(f"!{self.term(check.condition)}", "TW_INVALID_ARGUMENT", check.message)

    def leave_if(self, condition: str, code: str, message: str) -> None:
        self.lines += f"if ({condition})", f"    return tw_make_status({code}, {_string(message)});"

    def term(self, term: Term) -> str:
        match term:
            case Input(name):
                return name
            case Word(array, 0):
                return f"(int64_t)(intptr_t){array}->data"
            case Word(array, index, rank):
                is_stride, axis = divmod(index - 1, rank)
                return f"{array}->{'strides' if is_stride else 'shape'}[{axis}]"
            case Apply("min" | "max" as name, lhs, rhs):
                return f"tw_{name}({self.term(lhs)}, {self.term(rhs)})"
            case Apply(operator, lhs, rhs):
                return f"({self.term(lhs)} {operator} {self.term(rhs)})"
            case Named(name, value):
                if name not in self._declared:
                    self._declared.add(name)
                    self.lines.append(f"const int64_t {name} = {self.term(value)};")
                return name
        return str(term)
