"""Compiles the vector ALU's instructions: their modifiers, packed forms and dual issue."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from translator.execute import floats
from translator.execute.lanes import Array
from translator.execute.memory import UnsupportedError
from translator.targets.amd.assembly.syntax import Instruction
from translator.targets.amd.executor.exchange import DPP_MODIFIERS, Dpp, dpp_of
from translator.targets.amd.executor.lookup import operation_named
from translator.targets.amd.executor.operation import Function, Operation
from translator.targets.amd.executor.registers import (
    Reader,
    Writer,
    by_mode,
    check_count,
    check_size,
    dtype_of,
    reader,
    registers_of,
    size_of,
    writer,
)
from translator.targets.amd.executor.state import State, Step

#: Reads the sources and gives a result for each writer. Nothing is written until all is read.
Compute = Callable[[State], Sequence[Array]]
_FLOAT_CONVERSION = re.compile(r"v_cvt_f(16|32)_f(16|32)_e(?:32|64)")
#: The instructions on integers that we can saturate: their exact results fit in 64 bits.
_SATURATES = re.compile(r"(?:pk_)?(?:(?:add|sub|subrev)(?:_nc|_co|_co_ci)?_[iu]\d\d|(?:mad|sad|dot)\w*_i?u?(?:4|8|16))")
_ENCODING = re.compile(r"^v_(dual_)?|(_e32|_e64)?(_dpp)?$")


def compile_vector(instruction: Instruction, width: int) -> Step | None:
    general = _general(instruction, dpp_of(instruction, width))
    return general and _with_shortcut(instruction, general)


def _with_shortcut(instruction: Instruction, general: Step) -> Step:
    """A conversion between floats is the commonest instruction beside an f16 WMMA, and NumPy's own assignment."""
    found = _FLOAT_CONVERSION.fullmatch(instruction.name)
    if not found or instruction.modifiers:
        return general
    operands = [re.fullmatch(r"v(\d+)(\.l|(\.h))?", text) for text in instruction.operands]
    if not all(operands):
        return general
    target, source = (
        (int(operand[1]), bool(operand[3]), f"f{int(size) // 8}")
        for operand, size in zip(operands, found.groups(), strict=True)
        if operand
    )

    def step(wave: State) -> None:
        if wave.mode or wave.flushes or wave.exec != wave.full:
            general(wave)
        else:
            wave.views[target][:] = wave.views[source]

    return step


def _general(instruction: Instruction, dpp: Dpp | None) -> Step | None:
    parts = [_compile(part, dpp) for part in (instruction, instruction.partner) if part]
    halves = [part for part in parts if part]
    if len(halves) < len(parts):
        return None
    compute, writers = halves[0]
    if len(parts) == len(writers) == 1 and not (dpp and dpp.may_disable_lanes):
        write = writers[0]
        return lambda wave: write(wave, compute(wave)[0])

    def step(wave: State) -> None:
        lanes = dpp.enabled(wave) if dpp else None
        for (_, writers), results in zip(halves, [compute(wave) for compute, _ in halves], strict=True):
            for write, result in zip(writers, results, strict=True):
                write(wave, result, lanes)

    return step


def _compile(instruction: Instruction, dpp: Dpp | None) -> tuple[Compute, list[Writer]] | None:
    name, operands = _ENCODING.sub("", instruction.name), instruction.operands
    if name.startswith("fma_mix"):
        return _mixed(instruction, name)
    if found := re.fullmatch(r"dot[248](c?)_([iu])32_(iu|i|u)(4|8|16)", name):
        operation: Operation | None = _integer_dot(
            instruction, f"{found[2]}32", found[3], int(found[4]), bool(found[1])
        )
    elif name.startswith("bitop3"):
        operation = _truth_table(instruction.number("bitop3"), name[-3:])
    elif name == "pk_mov_b32":
        return _packed_move(instruction)
    else:
        operation = operation_named(name.removeprefix("pk_"))
    if operation is None:
        return None
    _check_modifiers(instruction, name, operation)
    if name.startswith("cmpx"):
        operands = ("exec", *operands)
        if len(operands) == 4:  # CDNA's also write the mask that they name.
            operation = _with_two_masks(operation)
    if operation.implicit == "result":
        operands += (operands[0],)
    elif operation.implicit or instruction.name.startswith("v_dual_cndmask"):
        operands += ("vcc",)
    check_count(operands, len(operation.results) + len(operation.sources))
    if name.startswith("pk_"):
        return _packed(replace(instruction, operands=operands), operation)
    count, halves = len(operation.results), instruction.flags("op_sel")
    for text, type in zip(operands[count:], operation.sources, strict=False):
        if ".h" in text and size_of(type) > 16:
            raise UnsupportedError(f"the executor does not know {instruction.name} with half of a register")
    result_half = halves[len(operation.sources) - bool(operation.implicit)]
    readers = [reader(*each) for each in zip(operands[count:], operation.sources, halves, strict=False)]
    writers = [writer(text, type, result_half) for text, type in zip(operands, operation.results, strict=False)]
    if dpp:
        readers[0] = dpp.reading(readers[0])
    return _computation(instruction, operation, readers), writers


def _check_modifiers(instruction: Instruction, name: str, operation: Operation) -> None:
    """To pass over one would give a wrong value."""
    known = {"op_sel", "bitop3"}
    if operation.results[0][0] == "f":
        known |= {"clamp", "mul", "div"}
    elif _SATURATES.fullmatch(name):
        known |= {"clamp"}
    if name.startswith("pk_"):
        known |= {"op_sel_hi", "neg_lo", "neg_hi"}
    elif name.startswith("dot"):
        known = {"clamp", "neg_lo"} if "_iu" in name else {"clamp"}
    if instruction.name.endswith("_dpp"):
        known |= DPP_MODIFIERS
    if unknown := instruction.modifiers.keys() - known:
        raise UnsupportedError(f"the executor does not know {instruction.name} with {min(unknown)}")


def _with_two_masks(comparison: Operation) -> Operation:
    def compare(*sources: Array) -> tuple[Array, Array]:
        truth = comparison.function(*sources)
        return truth, truth

    return comparison._replace(results=("mask", "mask"), function=compare)


def _computation(instruction: Instruction, operation: Operation, readers: list[Reader]) -> Compute:
    readers = [_as_values(read, type) for read, type in zip(readers, operation.sources, strict=True)]
    function, type = operation.function, operation.results[0]
    if type[0] == "f":
        return _float_computation(instruction, operation, readers)
    if "clamp" in instruction.modifiers:
        function = _saturating(function, type)
    if len(operation.results) > 1:
        return lambda wave: function(*[read(wave) for read in readers])
    if len(readers) == 2:
        first, second = readers
        return lambda wave: (function(first(wave), second(wave)),)
    if len(readers) == 3:
        first, second, third = readers
        return lambda wave: (function(first(wave), second(wave), third(wave)),)
    return lambda wave: (function(*[read(wave) for read in readers]),)


def _as_values(read: Reader, type: str) -> Reader:
    native = f"f{size_of(type) // 8}" if type[0] == "f" else None
    return (lambda wave: by_mode(wave, read(wave), type).view(native).astype(np.float64)) if native else read


def _float_computation(instruction: Instruction, operation: Operation, readers: list[Reader]) -> Compute:
    type, clamps = operation.results[0], "clamp" in instruction.modifiers
    factor = instruction.number("mul", 1) / instruction.number("div", 1)
    native, bits = f"f{size_of(type) // 8}", dtype_of(type)

    def compute(wave: State) -> Sequence[Array]:
        mode, sources = wave.rounding(type), [read(wave) for read in readers]
        results = operation.function(mode, *sources) if operation.rounds else operation.function(*sources)
        value, *others = results if len(operation.results) > 1 else (results,)
        value = value if factor == 1 else value * factor
        value = floats.saturated(value) if clamps else value
        rounded = value.astype(native).view(bits) if mode == "rn" else floats.encode(value, type, mode)
        return by_mode(wave, rounded, type), *others

    return compute


def _saturating(function: Function, type: str) -> Function:
    limits = np.iinfo(dtype_of(type))

    def compute(*sources: Array) -> Any:
        results = function(*(source.astype(np.int64) for source in sources))
        if isinstance(results, tuple):
            return results[0].clip(limits.min, limits.max), *results[1:]
        return results.clip(limits.min, limits.max)

    return compute


def _packed(instruction: Instruction, operation: Operation) -> tuple[Compute, list[Writer]]:
    """The operation twice, each time with its own choice of halves and signs. A half of 32 bits is a register."""
    (type,) = operation.results
    target, *sources = instruction.operands
    computations = []
    selections = instruction.flags("op_sel"), instruction.flags("op_sel_hi", 1)
    is_wide = size_of(type) == 32
    for halves, signs in zip(selections, map(instruction.flags, ("neg_lo", "neg_hi")), strict=True):
        texts = list(map(_word_of, sources, halves)) if is_wide else sources
        readers = list(map(reader, texts, operation.sources, halves, map(bool, signs)))
        computations.append(_computation(instruction, operation, readers))
    writers = [writer(_word_of(target, half), type) if is_wide else writer(target, type, half) for half in (0, 1)]
    return lambda wave: [compute(wave)[0] for compute in computations], writers


def _packed_move(instruction: Instruction) -> tuple[Compute, list[Writer]]:
    """Each word of the result comes from a source of its own."""
    check_count(instruction.operands, 3)
    target, *sources = instruction.operands
    readers = [
        reader(_word_of(text, half), "b32") for text, half in zip(sources, instruction.flags("op_sel"), strict=False)
    ]
    writers = [writer(_word_of(target, half), "b32") for half in (0, 1)]
    return lambda wave: [read(wave).copy() for read in readers], writers


def _word_of(pair: str, index: int) -> str:
    """A constant is the lower word of its pair."""
    check_size(pair, 64)
    for file in "vs":
        if registers := registers_of(pair, file):
            return f"{file}{registers[index]}"
    return "-1" if index and re.fullmatch(r"-\d+", pair) else "0" if index else pair


def _mixed(instruction: Instruction, name: str) -> tuple[Compute, list[Writer]]:
    """An f32 fma of sources that may be halves. A half result is rounded a second time."""
    (target, *sources), fma = instruction.operands, operation_named("fma_f32")
    assert fma
    check_count(instruction.operands, 4)
    types = tuple("f16" if is_half else "f32" for is_half in instruction.flags("op_sel_hi")[:3])
    readers = list(map(reader, sources, types, instruction.flags("op_sel")))
    compute = _computation(instruction, fma._replace(sources=types), readers)
    if name.endswith("f32"):
        return compute, [writer(target, "f32")]

    def to_half(wave: State) -> Sequence[Array]:
        return (floats.encode(floats.decode(compute(wave)[0], "f32"), "f16", wave.rounding("f16")),)

    return to_half, [writer(target, "f16", int("mixhi" in name))]


def fields_of(words: Array, bits: int, is_signed: bool) -> Array:
    """The integers packed in each word, along a new last axis."""
    fields = words.astype(np.int64)[..., None] >> np.arange(0, 32, bits) & (1 << bits) - 1
    return fields - (fields >> bits - 1 << bits) if is_signed else fields


def _integer_dot(instruction: Instruction, type: str, kind: str, bits: int, adds_to_result: bool) -> Operation:
    """For the `kind` "iu", `neg_lo` says which sources are signed."""
    a_signed, b_signed, *_ = (kind == "i" or bool(flag) for flag in instruction.flags("neg_lo"))

    def dot(a: Array, b: Array, c: Array) -> Array:
        return (fields_of(a, bits, a_signed) * fields_of(b, bits, b_signed)).sum(1) + c

    return Operation((type,), ("b32", "b32", type), dot, "result" if adds_to_result else None)


def _truth_table(table: int, type: str) -> Operation:
    def look_up(a: Array, b: Array, c: Array) -> Array:
        rows = (row for row in range(8) if table >> row & 1)
        return sum(((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows), a & 0)

    return Operation((type,), (type,) * 3, look_up)
