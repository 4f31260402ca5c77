"""The smallest kernel with one MMA form."""

from translator.ptx.catalogue import catalogue, read_form
from translator.ptx.matrices import WARP_SIZE, Fragment, mma_form
from translator.ptx.opcodes import Opcode


def one_warp_kernel(opcode: Opcode) -> str:
    """Each parameter points to one operand, as [lane][register]."""
    form, since = mma_form(opcode), catalogue()[read_form(opcode.name, opcode.modifiers)]
    inputs = {"a": form.a, "b": form.b, "c": form.c}
    if form.a.is_sparse:
        inputs["metadata"] = Fragment("e", form.shape, form.a.word, 1, True)
    operands = inputs | {"d": form.d}

    def listed(name: str) -> str:
        return f"{{{', '.join(f'%{name}{index}' for index in range(operands[name].registers))}}}"

    def moves(name: str) -> list[str]:
        word, count = operands[name].word, operands[name].registers
        lines = [f"ld.param.u64 %at, [{name}];", f"mad.wide.u32 %at, %lane, {word.bytes * count}, %at;"]
        for index in range(count):
            register, address = f"%{name}{index}", f"[%at+{word.bytes * index}]"
            lines.append(
                f"st.{word.name} {address}, {register};" if name == "d" else f"ld.{word.name} {register}, {address};"
            )
        return [*lines, ""]

    sources = [*map(listed, "dabc"), *["%metadata0", "0"] * form.a.is_sparse]
    body = [
        *(f".reg .{fragment.word.name} %{name}<{fragment.registers}>;" for name, fragment in operands.items()),
        *(".reg .b32 %lane;", ".reg .b64 %at;", "", "mov.u32 %lane, %laneid;"),
        *(line for name in inputs for line in moves(name)),
        *(f"{opcode.text} {', '.join(sources)};", "", *moves("d"), "ret;"),
    ]
    return "\n".join(
        [
            "// One warp and one MMA. Each buffer is [lane][register].",
            f".version {since.version}\n.target sm_{since.target}\n.address_size 64\n",
            f".visible .entry one_mma({', '.join(f'.param .u64 {name}' for name in operands)})",
            f".reqntid {WARP_SIZE}\n{{",
            *(f"\t{line}".rstrip() for line in body),
            "}\n",
        ]
    )
