"""Spells out the forms of forms.txt that compute on registers, and runs them on both executors with awkward values."""

import random
from itertools import product

import numpy as np

from tests.executors import launch_of, result_of
from tests.kernels import HEADER
from translator.execute import floats
from translator.execute.reference import program  # noqa: F401  (it registers the meanings)
from translator.execute.reference.program import computation_of
from translator.ptx import opcodes
from translator.ptx.operands import expected_operands
from translator.ptx.types import PRED, TYPES

THREADS = 128
_REALS = [0.0, 1.0, 0.5, 1.5, 2.5, 3.0, 1 / 3, 0.1, 255.5, 448.0, 464.0, 2049.0, 65504.0, 65520.0, np.inf, np.nan]
_REALS += [
    2.0**exponent for exponent in (-1074, -1022, -149, -133, -127, -126, -25, -24, -14, -9, 24, 31, 32, 63, 64, 127)
]


def spellings():
    """Each form with each choice of its modifiers: the form's name and place, an opcode, and its operands."""
    for name, forms in opcodes.table_of_forms().items():
        for place, form in enumerate(forms if name != "mov" else ()):
            if (
                any(word[0] == "[" or word.strip("=") in ("special", "video", "image", "R") for word in form.operands)
                or not form.operands
            ):
                continue
            choices = [[*sorted(x.modifiers), *([] if x.required else [None])] for x in form.choices]
            for chosen in product(*choices):
                opcode = opcodes.decode_opcode(".".join([name, *filter(None, chosen)]))
                if opcode.types and computation_of(opcode):
                    yield (name, place), opcode, expected_operands(opcode, form.operands)


def sample_of_spellings(per_form, seed=0):
    """Some spellings of each form, for each kind of type that it takes."""
    groups = {}
    for form, opcode, operands in spellings():
        groups.setdefault((form, opcode.type.kind), []).append((opcode, operands))
    chooser = random.Random(seed)
    return [x for group in groups.values() for x in chooser.sample(group, min(len(group), per_form))]


def awkward_values(type, generator):
    """One 64-bit slot for each thread: half of them awkward, and half at random."""
    element, count = type.element, THREADS * type.count
    if element.name in floats.FORMATS:
        with np.errstate(all="ignore"):
            awkward = floats.encode(generator.choice(_REALS, count) * generator.choice([-1, 1], count), element.name)
            awkward += (generator.random(count) < 0.2) * generator.choice([1, -1], count).astype(awkward.dtype)
            ordinary = floats.encode(
                generator.standard_normal(count) * 10.0 ** generator.integers(-3, 4, count), element.name
            )
    else:
        bits, dtype = element.bits, f"u{element.bytes}"
        edges = [
            0,
            1,
            2,
            7,
            8,
            15,
            16,
            24,
            31,
            32,
            33,
            63,
            64,
            255,
            256,
            2**24 + 1,
            2**53 + 1,
            2 ** (bits - 1),
            -1,
            -2,
            -129,
        ]
        awkward = np.array([edge % 2**bits for edge in edges], dtype)[generator.integers(0, len(edges), count)]
        ordinary = generator.integers(0, 2**bits, count, dtype)
    noise = generator.integers(0, 256, count * awkward.itemsize, np.uint8).view(awkward.dtype)
    mixed = np.choose(generator.choice(3, count, p=[0.5, 0.35, 0.15]), [awkward, ordinary, noise])
    return mixed.view(f"u{type.bytes}").astype(np.uint64)


def _statement(opcode, operands, first_slot):
    """The lines for one instruction, and the operands that have a slot of the buffer."""
    before, after, written, slots = [], [], "", [x for x in operands if not x.is_constant]
    for index, operand in enumerate(operands):
        type, name = operand.slot.type, f"%v{index}"
        address = f"[%at+{8 * THREADS * (first_slot + len([x for x in operands[:index] if not x.is_constant]))}]"
        bits = 8 if type is TYPES["b8"] else max(16, type.bits)
        before.append(f".reg .{'pred' if type is PRED else f'b{bits}'} {name};")
        if operand.is_constant:
            name = str(0xCA + first_slot & 0xFF)
        elif operand.is_carry:
            flag = f"addc.u32 %t, 0, 0; st.global.u32 {address}, %t;"
            (after if operand.is_result else before).append(
                flag if operand.is_result else f"ld.global.u32 %t, {address}; add.cc.u32 %t, %t, -1;"
            )
            continue
        elif type is PRED and operand.is_result:
            after.append(f"selp.u32 %t, 1, 0, {name}; st.global.u32 {address}, %t;")
        elif type is PRED:
            before.append(f"ld.global.u32 %t, {address}; setp.ne.u32 {name}, %t, 0;")
        elif operand.is_result:
            after.append(f"st.global.b{bits} {address}, {name};")
        else:
            before.append(f"ld.global.b{bits} {name}, {address};")
        written += ("|" if operand.is_joined else ", " if written else "") + name
    return " ".join(["{", *before, f"{opcode.text} {written};", *after, "}"]), slots


def kernel_of(cases):
    lines, slots = [], []
    for opcode, operands in cases:
        line, own = _statement(opcode, operands, len(slots))
        lines.append(line)
        slots += [(opcode, operand, len(slots), len(own)) for operand in own]
    start = (
        ".reg .b64 %at, %o; .reg .b32 %t; ld.param.u64 %at, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %at, %t, 8, %at;"
    )
    return "\n".join([f"{HEADER}.entry k(.param .u64 data) {{", start, *lines, "}\n"]), slots


def disagreements(cases, seed=0, **options):
    text, slots = kernel_of(cases)
    generator = np.random.default_rng(seed)
    data = np.array([awkward_values(x.slot.type, generator) * (not x.is_result) for _, x, *_ in slots], np.uint64)
    ptx, gfx = (result_of(on, text, launch_of(data, threads=THREADS), **options) for on in ("ptx", "gfx"))
    found = []
    with np.errstate(all="ignore"):
        for row, (opcode, operand, first, count) in enumerate(slots):
            sources = data[[i for i in range(first, first + count) if not slots[i][1].is_result]]
            wrong = ~agree(opcode, operand.slot.type, ptx[row], gfx[row], sources)
            if wrong.any():
                at = wrong.argmax()
                found.append(
                    f"{opcode.text} {[hex(x) for x in sources[:, at]]}: ptx {ptx[row, at]:#x}, gfx {gfx[row, at]:#x}"
                )
    return found


def agree(opcode, type, ptx, gfx, sources):
    if type.element.name not in floats.FORMATS:
        return ptx == gfx
    name = type.element.name
    x, y = (
        floats.decode(bits.astype(f"u{type.bytes}").view(f"u{type.element.bytes}"), name).reshape(THREADS, -1)
        for bits in (ptx, gfx)
    )
    same = ((x == y) & (np.signbit(x) == np.signbit(y))) | (np.isnan(x) & np.isnan(y))
    if opcode.name in ("sin", "cos"):
        # The manual bounds the error only up to 100 pi.
        same |= (np.abs(x - y) < 2**-14.7) | (
            np.abs(floats.decode(sources[0].astype(np.uint32), "f32"))[:, None] > 100 * np.pi
        )
    elif opcode.name == "tanh":
        same |= np.abs(x - y) <= np.maximum(2**-11 * np.abs(x), floats.spacing(x, name))
    elif opcode.one_of(("approx", "full")):
        same |= np.abs(x - y) <= (2**-19 * np.abs(x) if type == TYPES["f64"] else 2 * floats.spacing(x, name))
    return same.all(1)
