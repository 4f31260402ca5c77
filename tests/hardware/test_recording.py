"""Holds both executors against what an NVIDIA GPU computed. `python -m tests.hardware` records that."""

import numpy as np
import pytest

from tests.executors import executed, verified
from tests.hardware import recording
from tests.translator.lower.ops.instruction_sweep import agree
from translator.execute import floats
from translator.ptx.opcodes import decode_opcode
from translator.ptx.types import TYPES

_, PROBES, RESULTS = recording.load()
SPARSE_INFINITIES = [name for name in PROBES if name.startswith("mma mma.sp") and name.endswith("infinities")]
#: Compiling is slow, and other tests hold the translation against the reference. These are where both were wrong alike.
TRANSLATED = [
    name
    for name in PROBES
    if name.split()[:2] in (["instructions", "rem"], ["instructions", "bfe"], ["instructions", "bfi"])
    or any(
        part in name for part in ("null", "sizes", "integers", "alphas", "formatted", "of i2", "rows of 16", "narrow")
    )
    or ("mma.sp" in name and name.endswith("small") and ("tf32" in name or "k64" in name))
]


def is_excused(statement, sources, ours, theirs):
    """The lanes in which the GPU may differ from us. docs/hardware.md has the reasons."""
    opcode = decode_opcode(statement)
    if opcode.name == "fns":
        _, base, offset = sources[:3]
        return (base > 31) | (offset == 2**31)
    if opcode.name == "lg2":  # Its bound is absolute.
        return np.abs(_reals(ours) - _reals(theirs)) <= 2**-22
    if opcode.name == "cvt" and "rna" in opcode:
        return np.isnan(_reals(sources[0]))
    if opcode.name == "cvt" and "ftz" in opcode and opcode.type.name == "f16" and opcode.rounding in ("rm", "rp"):
        return np.abs(_reals(sources[0])) < floats.FORMATS["f32"].smallest_normal
    return np.zeros(len(ours), bool)


def _reals(slots):
    return floats.decode(slots.astype(np.uint32), "f32")


def wrong_rows(rows, ours, theirs):
    for row, (text, type, is_result) in enumerate(rows):
        if not is_result or (ours[row] == theirs[row]).all():
            continue
        statement, sources = text.split()[0], theirs[row + 1 :]
        is_right = agree(decode_opcode(statement), TYPES[type], ours[row], theirs[row], sources)
        is_wrong = ~is_right & ~is_excused(statement, sources, ours[row], theirs[row])
        if is_wrong.any():
            lane = is_wrong.argmax()
            yield f"{text}, lane {lane}: {ours[row, lane]:#x}, and on the GPU {theirs[row, lane]:#x}"


def wrong_buffers(ours, theirs):
    """The bits of a NaN may differ."""
    for name, got in ours.items():
        is_same = got.view(f"u{got.itemsize}") == theirs[name].view(f"u{got.itemsize}")
        is_wrong = ~is_same & ~(np.isnan(got) & np.isnan(theirs[name]))
        if is_wrong.any():
            at = is_wrong.argmax()
            yield f"{name}, element {at}: {got.flat[at]}, and on the GPU {theirs[name].flat[at]}"


def differences(on, name, **options):
    text, launch, rows = PROBES[name]
    ours, theirs = executed(on, text, launch, **options).buffers.contents(), RESULTS[name]
    with np.errstate(all="ignore"):
        return list(wrong_rows(rows, ours["data"], theirs["data"]) if rows else wrong_buffers(ours, theirs))


@pytest.mark.parametrize("name", PROBES)
def test_the_reference_computes_what_the_gpu_did(name):
    assert differences("ptx", name) == []


@pytest.mark.parametrize("name", TRANSLATED)
def test_so_does_the_translation(name):
    assert differences("gfx", name) == []


@pytest.mark.parametrize("options", [{}, {"arch": "gfx1201"}, {"arch": "gfx950"}, {"wmma": False}], ids=str)
@pytest.mark.parametrize("name", SPARSE_INFINITIES)
def test_the_dropped_zeros_of_a_sparse_a_meet_no_infinity(name, options):
    assert differences("gfx", name, **options) == []


def test_verify_agrees_with_that():
    text, launch, _ = PROBES[SPARSE_INFINITIES[0]]
    assert verified(text, launch).outcome == "agree"
