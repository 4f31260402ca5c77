"""Makes up a launch for a kernel: seeded buffers for its pointers, and small sizes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from translator.errors import RunError
from translator.flow.dominance import reachable
from translator.lower.module import largest_block
from translator.options import Options
from translator.ptx.matrices import is_mma
from translator.ptx.module import Module
from translator.ptx.program import (
    Address,
    Function,
    Instruction,
    Register,
    Special,
    Symbol,
    Variable,
    items_of,
    registers_in,
    variables_in,
)
from translator.simulate.gfx.run import LDS_BYTES
from translator.simulate.grid import Limits
from translator.simulate.lanes import Array
from translator.simulate.launch import Launch
from translator.simulate.reference.run import run_reference

_SIZES = (64, 128, 32, 16, 256, 4, 1)
_BUFFER_BYTES = 2**20
_TRIAL_INSTRUCTIONS = 400_000
_SEED = 0


def guess_launch(module: Module, kernel: str, options: Options, limits: Limits) -> Launch:
    """The first candidate that the reference runs to its end through every site, or else the one that got furthest."""
    functions = module.reachable_from(kernel)
    sites = {x for function in functions for x in function.instructions if is_mma(x.opcode)}
    best: tuple[int, Launch] | None = None
    for launch in _candidates(functions, kernel, options):
        try:
            run = run_reference(module, kernel, launch, Limits(_TRIAL_INSTRUCTIONS, limits.progress))
            contents = run.buffers.contents()
            stores = any(contents[name].tobytes() != launch.arrays[name].tobytes() for name in contents)
            score = 1 + stores * (1 + len(sites & run.counts.keys()))
        except RunError as error:
            if error.is_ours:
                return launch
            score = 0
        if best is None or score > best[0]:
            best = score, launch
        if score == 2 + len(sites):
            break
    assert best
    return best[1]


def describe_launch(launch: Launch) -> str:
    def argument(entry: dict[str, Any]) -> str:
        kind, value = next(iter(entry.items()))
        return (
            value
            if kind == "buffer"
            else f"struct with {len(entry['pointers'])} pointers"
            if kind == "struct"
            else str(value)
        )

    shapes = (" × ".join(map(str, sizes)) for sizes in (launch.grid, launch.block))
    dynamic = f", {launch.dynamic_shared} bytes of dynamic shared memory" * bool(launch.dynamic_shared)
    return (
        "grid {}, block {}".format(*shapes)
        + f"{dynamic}, arguments ({', '.join(map(argument, launch.description['args']))})"
    )


def _candidates(functions: list[Function], kernel: str, options: Options) -> Iterator[Launch]:
    entry = next(function for function in functions if function.name == kernel)
    code = [instruction for function in functions for instruction in function.instructions]
    shared = {x for instruction in code for x in variables_in(instruction.sources) if x.space == "shared"}
    static = sum(variable.size + variable.alignment for variable in shared if not variable.is_extern)
    dynamic = max(0, LDS_BYTES - static - 1024 * bool(static)) * any(variable.is_extern for variable in shared)
    fields, random = _fields(entry), np.random.default_rng(_SEED)
    # Halves between -1 and 1 are small and finite as bf16, f32 and f64 too. Indices need the second filling.
    fillings = [lambda: random.uniform(-1, 1, _BUFFER_BYTES // 2).astype(np.float16)]
    fillings += [lambda: random.integers(0, 4, _BUFFER_BYTES // 4, np.int32)]
    for fill in fillings:
        buffers: dict[str, Array] = defaultdict(fill)
        for size, block in product(_SIZES, _blocks(entry, code, options)):
            arrays: dict[str, Array] = {}
            arguments = [
                _argument(f"p{i}", x, fields[x], size, arrays)
                for i, x in enumerate(entry.parameters)
                if isinstance(x, Variable)
            ]
            pointers = [name for x in arguments for name in (*x.get("pointers", {}).values(), x.get("buffer")) if name]
            description = {
                "kernel": kernel,
                "grid": [1, 1, 1],
                "block": block,
                "dynamic_shared": dynamic,
                "args": arguments,
            }
            yield Launch(description, arrays | {name: buffers[name] for name in pointers})


def _blocks(kernel: Function, code: list[Instruction], options: Options) -> list[list[int]]:
    if "reqntid" in kernel.tuning:
        return [[*kernel.tuning["reqntid"], 1, 1][:3]]
    bound = largest_block(kernel, options)
    counts = dict.fromkeys(min(count, bound) for count in (*[bound] * ("maxntid" in kernel.tuning), 128, 32, 256))
    has_rows = any(Special("tid.y") in instruction.sources for instruction in code)
    return [[32, count // 32, 1] if has_rows and count >= 32 else [count, 1, 1] for count in counts]


def _fields(kernel: Function) -> dict[Variable, dict[int, str]]:
    """What the kernel takes each offset of each parameter for: "pointer", or a scalar type of launch files."""
    feeds: dict[Register, list[Register]] = defaultdict(list)
    addresses: list[Register] = []
    reals: list[Register] = []
    factors: set[Register] = set()
    for x in kernel.instructions:
        name = x.opcode.name
        addresses += registers_in(
            tuple(y for y in x.sources if isinstance(y, Address) or name in ("cvta", "st", "call"))
        )
        reals += registers_in(
            tuple(y for y, slot in zip(x.sources, x.signature.sources, strict=False) if slot.type.kind == "f")
        )
        factors.update(registers_in(x.sources[:2]) if name in ("mul", "mad", "shl") else ())
        for result in x.writes() if name in ("mov", "add", "sub", "mad", "selp", "and", "or") else ():
            feeds[result] += registers_in(x.sources[2:] if name == "mad" else x.sources)
    pointers, floats = (reachable(uses, lambda register: feeds[register]) for uses in (addresses, reals))
    pointers -= factors
    aliases = {x.results[0]: x.sources[0] for x in kernel.instructions if x.opcode.name == "mov" and not x.gap}
    fields: dict[Variable, dict[int, str]] = defaultdict(dict)
    for load in (x for x in kernel.instructions if x.opcode.name == "ld" and x.opcode.space == "param" and not x.gap):
        address, type = load.sources[0], load.opcode.type
        if isinstance(address, Address) and isinstance(symbol := aliases.get(address.base, address.base), Symbol):
            for index, register in enumerate(items_of(load.results[0])):
                is_real = type.bits in (32, 64) and (type.kind == "f" or register in floats)
                kind = (
                    "pointer"
                    if type.bits == 64 and register in pointers and not is_real
                    else f"{'uf'[is_real]}{min(64, type.bits)}"
                )
                fields[symbol.variable][symbol.offset + address.offset + index * type.bytes] = kind
    return fields


def _argument(
    name: str, parameter: Variable, fields: dict[int, str], size: int, arrays: dict[str, Array]
) -> dict[str, Any]:
    def value(kind: str) -> float:
        return 0.5 if kind[0] == "f" else 1 if kind == "u8" else size

    if parameter.size == parameter.type.bytes <= 8:
        kind = fields.get(0, "")
        kind = kind if kind in ("pointer", f"f{8 * parameter.size}") else f"u{8 * parameter.size}"
        return {"buffer": name} if kind == "pointer" else {kind: value(kind) if fields else 0}
    contents = arrays[name] = np.zeros(parameter.size, np.uint8)
    inside = {
        at: kind
        for at, kind in fields.items()
        if 0 <= at <= parameter.size - (8 if kind == "pointer" else int(kind[1:]) // 8)
    }
    for offset, kind in inside.items():
        if kind != "pointer":
            item = np.array([value(kind)], f"{kind[0]}{int(kind[1:]) // 8}").view(np.uint8)
            contents[offset : offset + len(item)] = item
    return {"struct": name, "pointers": {str(at): f"{name}_{at}" for at, kind in inside.items() if kind == "pointer"}}
