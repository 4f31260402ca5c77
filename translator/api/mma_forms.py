"""Whether an MMA form is valid, and its operands, layouts and lowering, in words. It is not promised."""

import re
from collections.abc import Iterator, Sequence

from translator.api.summary import describe_options
from translator.errors import InputError
from translator.layouts.fragments import FragmentLayout
from translator.layouts.linear import Layout
from translator.layouts.shared_tiles import tile_layout
from translator.mma.decisions import sharable_operands
from translator.mma.lane_map import map_lanes
from translator.options import Options
from translator.pipeline import translate
from translator.ptx import catalogue, warpgroups
from translator.ptx.examples import example_kernel, valid_since
from translator.ptx.matrices import MmaForm, is_wgmma, mma_form
from translator.ptx.module import Module
from translator.ptx.opcodes import Opcode, decode_opcode
from translator.ptx.types import PADDED_E2M1
from translator.source import Source
from translator.translation import Translation
from translator.wording import counted

#: It runs only for infinities and the like.
_COLD_HELPER = re.compile(r"^define [^\n]* cold .*?^}", re.MULTILINE | re.DOTALL)


def list_mmas() -> Iterator[str]:
    yield from _aligned(catalogue.ROWS)
    yield from ("", "Types are D.A.B.C or D.C. a|b is either, and - is none.", "")
    yield from _aligned(catalogue.ROWS_OF_KINDS)
    sets = ", and ".join(f"{name} is {types}" for name, types in catalogue.SETS_OF_TYPES.items())
    yield from ("", f"These are sm_120a's, and all are .row.col. {sets}.")
    yield from ("A kind that starts with mx takes .block_scale, and the type of its scales last.", "")
    yield from _aligned(warpgroups.ROWS)
    yield from ("", "Types are D.A.B. N is up to 256, in steps of 8, and past 32 as given.")


def example_of_mma(text: str) -> str:
    """The PTX of a kernel for one warp."""
    return example_kernel(_valid_opcode(text))


def describe_mma(text: str, options: Options) -> Iterator[str]:
    opcode = _valid_opcode(text)
    return _describe(opcode, example_kernel(opcode), options)


def count_multiplications(translation: Translation) -> int:
    """The WMMAs or MFMAs that ordinary values take."""
    return translation.target.scheme.count_in(_COLD_HELPER.sub("", translation.lowered.text))


def _valid_opcode(text: str) -> Opcode:
    """A whole line of PTX may be pasted."""
    opcode = decode_opcode(next((word for word in text.split() if not word.startswith("@")), "").rstrip(";"))
    if warpgroups.is_warpgroup_multiplication(opcode.name, opcode.modifiers):
        if fault := warpgroups.fault_of(opcode.modifiers):
            raise InputError(f"{opcode.text} is not a form that we translate: {fault}")
        return opcode
    if not catalogue.is_multiplication(opcode.name, opcode.modifiers):
        raise InputError(
            "OPCODE starts with mma, wmma or wgmma, as in mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        )
    if fault := catalogue.fault_of(opcode.name, opcode.modifiers):
        nearest = catalogue.nearest_forms(catalogue.read_form(opcode.name, opcode.modifiers))
        raise InputError(f"{opcode.text} is not valid: {fault}", notes=["The nearest valid forms:", *map(str, nearest)])
    return opcode


def _describe(opcode: Opcode, kernel: str, options: Options) -> Iterator[str]:
    form, (target, version) = mma_form(opcode), valid_since(opcode)
    module = Module(Source("example.ptx", kernel))
    translation = translate(module, module.kernels, options)
    (plan,), wmmas = translation.plans, count_multiplications(translation)
    yield from (f"{opcode.text} is valid from {target} and PTX {version}.", "")
    if is_wgmma(opcode):
        yield "This is what each of its four warps does. B is in shared memory, and A may be."
    yield from (*_aligned([("operand", "matrix", "in each lane"), *_operands(form, is_wgmma(opcode))]), "")

    yield "Layouts name the bits of each index, from the lowest. m3 is bit 3 of the row, and - selects nothing."
    layouts: list[tuple[str, ...]] = [("", "", "lane", "part of the word", "register")]
    for matrix in map_lanes(plan, plan.sites[0]):
        theirs = _bits(matrix.nvidia.layout) if matrix.nvidia else ["in shared memory", "", ""]
        layouts.append((matrix.operand.upper(), "NVIDIA", *theirs))
        layouts.append(("", plan.scheme.noun.word if wmmas else "emulation", *_bits(matrix.radeon.layout)))
    yield from _aligned(layouts)
    if is_wgmma(opcode):
        yield from ("", "In shared memory, these are the bits of an offset into 8 rows. b is the byte in row r.")
        yield from _aligned(
            [(f"{size}-byte swizzle", _offset_bits(tile_layout(8, size, size))) for size in (32, 64, 128)]
        )
    if form.a.scale:
        yield "The scales of row m of A are in lane 4 (m % 8) + m / 8 + 2 thread, from that byte on."
        yield "Those of column n of B are in lane 4 n + thread."
    if PADDED_E2M1 in (form.a.type, form.b.type):
        yield "Each e2m1 lies in bits 2 to 5 of its byte."
    if opcode.name == "wmma":
        yield "PTX leaves the layouts of wmma open. Those called NVIDIA's here are our choice."

    yield from ("", f"Lowering, with {', '.join(describe_options(options)[:2])}:")
    for decision in plan.all_decisions:
        if decision.kind == "wmma":
            yield f"  {decision.message.replace('Site 0', 'It')}"
    if wmmas:
        shared = "" if is_wgmma(opcode) else " or ".join(sharable_operands(form).upper())
        sharing = f", which another MMA with the same {shared} can share" if shared else ""
        yield f"  It takes {counted(wmmas, plan.scheme.noun.word)}{sharing}."
    elif plan.dropped:
        yield "  --stop-after drops that decision, so it is emulated."


def _operands(form: MmaForm, has_descriptors: bool) -> Iterator[tuple[str, ...]]:
    for name, fragment in zip("DABC", form, strict=True):
        size = "x".join(str(getattr(fragment.shape, axis)) for axis in fragment.axes)
        notes = ", sparse" if fragment.is_sparse else ", four of them" if fragment.is_four_products else ""
        registers = counted(fragment.registers, f".{fragment.word.name} register")
        described = {"A": f"a descriptor, or {registers}", "B": "a descriptor", "C": "those of D"}
        yield (
            name,
            f"{size} {fragment.type.name}{notes}",
            described.get(name, registers) if has_descriptors else registers,
        )
    if form.a.is_sparse:
        yield "metadata", "", "1 .b32 register"
        yield "selector", "", f"the constant {' or '.join(map(str, form.selectors))}"
    if form.a.scale:
        for matrix, size in (("a", f"{form.shape.m}x{form.a.blocks}"), ("b", f"{form.b.blocks}x{form.shape.n}")):
            bytes, threads = (" or ".join(map(str, choices)) for choices in form.scale_selectors(matrix))
            yield f"scales of {matrix.upper()}", f"{size} {form.a.scale.name}", "1 .b32 register"
            yield "selectors", "", f"{{byte {bytes}, thread {threads}}}"


def _bits(layout: FragmentLayout) -> list[str]:
    return [" ".join(bit or "-" for bit in bits) for bits in (layout.lane, layout.element, layout.register)]


def _offset_bits(tile: Layout) -> str:
    weights = {
        f"{axis[0]}{bit}": weight for axis in tile.bases for bit, weight in enumerate(tile.weights(axis, "offset"))
    }
    return " ".join("^".join(name for name in weights if weights[name] >> bit & 1) for bit in range(len(weights)))


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
