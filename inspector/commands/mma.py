"""`ptx-inspect mma`: whether an MMA form is valid, and its operands, layouts and lowering."""

from argparse import Namespace
from collections.abc import Iterator, Sequence

from inspector.commands import Status
from inspector.summary import describe_options
from inspector.text import counted
from translator.errors import InputError
from translator.mma.example import one_warp_kernel
from translator.mma.lane_map import map_lanes
from translator.mma.layouts import Layout, sharable_operands
from translator.options import Options
from translator.pipeline import translate
from translator.ptx import catalogue
from translator.ptx.matrices import MmaForm, mma_form
from translator.ptx.module import Module
from translator.ptx.opcodes import Opcode, decode_opcode
from translator.source import Source


def run(arguments: Namespace) -> Status:
    if arguments.opcode is None and not arguments.ptx:
        print(*_aligned(catalogue.ROWS), "", "Types are D.A.B.C or D.C. a|b is either, and - is none.", sep="\n")
        return Status.DONE
    opcode = _valid_opcode(arguments.opcode or "")
    kernel = one_warp_kernel(opcode)
    print(kernel.rstrip() if arguments.ptx else "\n".join(_describe(opcode, kernel, arguments.options)))
    return Status.DONE


def _valid_opcode(text: str) -> Opcode:
    """A whole line of PTX may be pasted."""
    opcode = decode_opcode(next((word for word in text.split() if not word.startswith("@")), "").rstrip(";"))
    if not catalogue.is_multiplication(opcode.name, opcode.modifiers):
        raise InputError("OPCODE starts with mma or wmma.mma, as in mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
    if fault := catalogue.fault_of(opcode.name, opcode.modifiers):
        nearest = catalogue.nearest_forms(catalogue.read_form(opcode.name, opcode.modifiers))
        raise InputError(f"{opcode.text} is not valid: {fault}", notes=["The nearest valid forms:", *map(str, nearest)])
    return opcode


def _describe(opcode: Opcode, kernel: str, options: Options) -> Iterator[str]:
    form, since = mma_form(opcode), catalogue.catalogue()[catalogue.read_form(opcode.name, opcode.modifiers)]
    module = Module(Source("example.ptx", kernel))
    translation = translate(module, module.kernels, options)
    (plan,), wmmas = translation.plans, translation.lowered.text.count("@llvm.amdgcn.wmma.")
    yield from (f"{opcode.text} is valid from sm_{since.target} and PTX {since.version}.", "")
    yield from (*_aligned([("operand", "matrix", "in each lane"), *_operands(form)]), "")

    yield "Layouts name the bits of each index, from the lowest. m3 is bit 3 of the row, and - selects nothing."
    layouts: list[tuple[str, ...]] = [("", "", "lane", "part of the word", "register")]
    for matrix in map_lanes(plan, plan.sites[0]):
        layouts.append((matrix.operand.upper(), "NVIDIA", *_bits(matrix.nvidia.layout)))
        layouts.append(("", "WMMA" if wmmas else "emulation", *_bits(matrix.radeon.layout)))
    yield from _aligned(layouts)
    if opcode.name == "wmma":
        yield "PTX leaves the layouts of wmma open. Those called NVIDIA's here are our choice."

    yield from ("", f"Lowering, with {', '.join(describe_options(options)[:2])}:")
    yield from (f"  {x.message.replace('Site 0', 'It')}" for x in plan.steps if x.kind == "wmma")
    if wmmas:
        shared = " or ".join(sharable_operands(form).upper())
        sharing = f", which another MMA with the same {shared} can share" if shared else ""
        yield f"  It takes {counted(wmmas, 'WMMA')}{sharing}."
    elif plan.dropped:
        yield "  --stop-after drops that decision, so it is emulated."


def _operands(form: MmaForm) -> Iterator[tuple[str, ...]]:
    for name, fragment in zip("DABC", form, strict=True):
        size = "x".join(str(getattr(fragment.shape, axis)) for axis in fragment.axes)
        notes = ", sparse" * fragment.is_sparse + ", four of them" * fragment.is_four_products
        yield (
            name,
            f"{size} {fragment.type.name}{notes}",
            counted(fragment.registers, f".{fragment.word.name} register"),
        )
    if form.a.is_sparse:
        yield "metadata", "", "1 .b32 register"
        yield "selector", "", f"the constant {' or '.join(map(str, form.selectors))}"


def _bits(layout: Layout) -> list[str]:
    return [" ".join(bit or "-" for bit in bits) for bits in (layout.lane, layout.element, layout.register)]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
