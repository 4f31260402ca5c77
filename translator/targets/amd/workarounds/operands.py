"""The rules that hide one operand behind a copy that LLVM's back end cannot see through."""

import math
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from translator.targets.amd.workarounds.functions import MOVES, NAME, Function, Statement

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
_ZERO = re.compile(r"0\.0+e\+00|0xH0000|zeroinitializer")


class _Hide(NamedTuple):
    """Asks that `user` get a copy of `operand` of which LLVM knows nothing."""

    user: Statement
    type: str
    operand: str


def _is_constant(operand: str) -> bool:
    return not operand.startswith("%")


def _shape(type: str) -> tuple[int, int]:
    """The number of elements, and the bits of each."""
    *length, element = type.strip("<>").split(" x ")
    return int(length[0]) if length else 1, _FLOAT_BITS.get(element) or int(element[1:])


def _narrow_divisions(function: Function) -> Iterator[_Hide]:
    """201186, 202753, 203436, 204469, 196418, 209711, 210348.

    Operands that are known to be narrow are divided in f32, which is off by one near 2^24, or in too few bits for the
    least value over -1. Up to 16 bits it is right, and so is the multiplication that stands for a 32-bit constant.
    """
    for division in function.all("udiv", "urem", "sdiv", "srem"):
        (dividend, divisor), bits = division.operands, _shape(division.type)[1]
        if bits > 32 or (bits > 16 and not _is_constant(divisor)):
            yield _Hide(division, division.type, dividend)


def _sign_bytes(function: Function) -> Iterator[_Hide]:
    """198708.

    The search for a `v_perm_b32` takes the bytes that a signed shift fills with the sign for zeros, or for bytes of
    its source. Extensions and divisions by constants become such shifts too. Arithmetic ends the search.
    """
    arithmetic = ("add", "sub", "mul", "icmp", "getelementptr", "sitofp", "phi")
    for source in function.all("ashr", "sext", "sdiv"):
        type = source.result_type
        bits = _shape(source.type)[1]
        amount = source.operands[1]
        if not source.result or bits == 1 or _shape(type)[1] <= 8 or not _is_constant(amount):
            continue
        for user in function.users[source.result]:
            scales_an_index = user.opcode == "shl" and type == "i64" and user.operands[1] in set("1234567")
            if user.opcode not in arithmetic and not scales_an_index:
                yield _Hide(user, type, source.result)


def _permuted_shifts(function: Function) -> Iterator[_Hide]:
    """198708 too: where a byte is picked that an unsigned shift cleared, the search runs off its source."""
    casts, shifts = ("trunc", "zext", "bitcast"), function.all("lshr", "fshl", "fshr")
    for source in [*shifts, *(user for user in function.reached(shifts, through=casts) if user.opcode in casts)]:
        for user in function.users[source.result]:
            if source.result and user.opcode == "amdgcn.perm":
                yield _Hide(user, "i32", source.result)
            elif source.result and user.opcode == "bitcast" and "<" in user.result_type and "<" not in user.type:
                yield _Hide(user, user.type, source.result)


def _selects_of_constants(function: Function) -> Iterator[_Hide]:
    """93414, 213029.

    Where a float is compared with a constant and a select may give that constant, the select becomes a minimum, which
    tells -0 from +0, or gives the float in place of the constant, although it is a NaN.
    """
    for comparison in function.all("fcmp"):
        if _is_constant(limit := comparison.operands[1]) and not re.search(" (ord|uno) ", comparison.rest):
            users = function.reached([comparison], through=("xor", "freeze"))
            if any(user.opcode == "select" and len(user.names) < 3 for user in users):
                yield _Hide(comparison, comparison.type, limit)


def _casts_of_selects(function: Function) -> Iterator[_Hide]:
    """`foldBinOpIntoSelect` casts the constants that a select chooses from.

    It crashes where one is made from a variable's address, and where a vector of conditions is left to choose a scalar.
    """
    for select in function.all("select"):
        condition, *choices = select.typed_operands
        if all(_is_constant(operand) for _, operand in choices) and (condition[0] != "i1" or "@" in select.rest):
            yield from (_Hide(select, type, operand) for type, operand in choices if "ptr" not in type)


def _products_to_half(function: Function) -> Iterator[_Hide]:
    """214544.

    A product and its rounding to f16 become a `v_fma_mix` that adds +0, so -0 is lost. Divisions and some functions
    end in a product too.
    """
    products = function.all("fmul", "fdiv", "exp2", "sqrt", "ldexp")
    for user in function.reached(products, through={*MOVES, "fneg", "fabs", "copysign"}):
        if user.opcode == "fptrunc" and "half" in user.result_type:
            yield _Hide(user, user.type, user.operands[0])


def _signs_of_other_widths(function: Function) -> Iterator[_Hide]:
    """218371, 211848.

    A `copysign` beside a conversion comes to take its sign from the upper half of a register. For a uniform value there
    is no such half, and LLVM crashes or reads the lower one.
    """
    for sources, users in ((("copysign",), ("fptrunc",)), (("fptrunc", "fpext"), ("copysign",))):
        for source in function.all(*sources):
            for user in function.users[source.result]:
                if source.result and user.opcode in users:
                    yield _Hide(user, source.result_type, source.result)


def _differences_from_zero(function: Function) -> Iterator[_Hide]:
    """`SelectVOP3ModsImpl` takes +0 - x for a negation, although +0 - +0 is +0."""
    for difference in function.all("fsub"):
        if _is_constant(first := difference.operands[0]) and _ZERO.search(first):
            yield _Hide(difference, difference.type, first)


def _masked_thread_indices(function: Function) -> Iterator[_Hide]:
    """`isAlwaysUniform` holds that `%tid.x & mask` is uniform if the mask's low bits are clear, whatever the rest."""
    for index in function.all("amdgcn.workitem"):
        for user in function.users[index.result]:
            if index.result and user.opcode == "and" and not any(map(_is_constant, user.operands)):
                yield _Hide(user, "i32", index.result)


def _constant_reciprocals(function: Function) -> Iterator[_Hide]:
    """`performRcpCombine` works out `v_rcp_f32` of a constant with the subnormals that the instruction flushes."""
    for call in function.all("amdgcn.rcp"):
        if found := re.search(r"\(float (?:noundef )?([-\w.+]+)\)", call.rest):
            yield _Hide(call, "float", found[1])


def _halves_of_minus_zero(function: Function) -> Iterator[_Hide]:
    """The patterns that pack an f16 with a constant zero (`FP_ZERO`) take -0 too, and pack +0."""
    for user in function.all("insertelement", "shufflevector"):
        for type, operand in user.typed_operands:
            elements = re.findall(r"(half|float|i16) (-?\d[-+.\w]*)", f"{type} {operand}")
            if any(_may_be_minus_zero(*element) for element in elements):
                yield _Hide(user, type, operand)


def _known_halves(function: Function) -> Iterator[_Hide]:
    """The same patterns, where one half of a pair is only worked out to be -0 during code generation.

    That starts from a half whose bits are known, so no such pair may reach an operation on its halves.
    """
    bitwise = function.all("and", "or", "xor", "shl", "lshr", "ashr", "zext", "sext", "select", "mul")
    on_bits = {statement.result for statement in bitwise}
    pairs = [cast for cast in function.all("bitcast") if "x half>" in cast.result_type and cast.operands[0] in on_bits]
    for packing in function.all("insertelement", "shufflevector"):
        if any(_is_constant(part) and part not in ("poison", "undef") for _, part in packing.typed_operands[:2]):
            pairs.append(packing)
    computing = ("fneg", "fabs", "fadd", "fsub", "fmul", "fma", "copysign", "minnum", "maxnum", "select", "fptrunc")
    for pair in [*pairs, *function.reached(pairs, through=("bitcast", "insertelement", "shufflevector"))]:
        for user in function.users[pair.result] if pair.opcode in ("bitcast", "insertelement", "shufflevector") else ():
            found = re.search(
                rf"(<\d+ x (?:half|float)>)(?: [^,]*,)? {re.escape(pair.result or '')}(?![\w.$])", user.rest
            )
            if pair.result and found and user.opcode in computing and "x half>" in user.rest:
                yield _Hide(user, found[1], pair.result)


def _carries(function: Function) -> Iterator[_Hide]:
    """`performAddCarrySubCarryCombine` merges a sum with a carry that is added to it. The carry out is then wrong."""
    for sum in function.all("add", "sub", "uadd", "usub"):
        if sum.opcode in ("uadd", "usub"):
            operands = re.findall(rf"(i32|i64) ({NAME})", sum.rest) if "with.overflow" in sum.rest else []
        else:
            comparisons = (user for user in function.users[sum.result] if user.opcode == "icmp")
            tests = (comparison for comparison in comparisons if re.search(" u[lg][te] ", comparison.rest))
            tells_carry = any(set(test.names) & set(sum.names) for test in tests)
            operands = [(sum.type, name) for name in sum.names] if tells_carry and sum.type in ("i32", "i64") else []
        yield from (_Hide(sum, type, name) for type, name in operands)


def _may_be_minus_zero(type: str, constant: str) -> bool:
    """As an f16, once it is cast or rounded."""
    if type != "float":
        return (type, constant) in (("half", "0xH8000"), ("i16", "-32768"))
    value: float = struct.unpack(">d", bytes.fromhex(constant[2:].zfill(16)))[0] if "x" in constant else float(constant)
    return math.copysign(1, value) < 0 and value >= -(2**-25)


def _arithmetic_across_lanes(function: Function) -> Iterator[_Hide]:
    """216835, 218393.

    A DPP move is merged into its user's first source. But a `v_subrev` applies it to the second, and later passes swap
    the sources of what commutes. Neither harms a select, a permutation, or a reduction, whose sources are the same.
    """
    carriers = {"bitcast", "insertelement", "extractelement", "shufflevector"}
    harmless = {*carriers, "select", "phi", "store", "amdgcn.perm", "amdgcn.update", "amdgcn.wmma"}
    commutative = ("fadd", "fmul", "minnum", "maxnum", "add", "and", "or", "xor", "smin", "smax", "umin", "umax")
    for move in function.all("amdgcn.update"):
        own = {function.uncast(name) for name in (move.result or "", *move.names)}
        if move.result and not all(
            user.opcode in harmless
            or (user.opcode in commutative and len(user.names) == 2 and set(map(function.uncast, user.names)) <= own)
            for user in function.reached([move], through=carriers)
        ):
            users = function.users[move.result]
            yield from (_Hide(user, move.result_type, move.result) for user in users if user.opcode != "phi")


OPERAND_RULES: list[Callable[[Function], Iterator[_Hide]]] = [
    _narrow_divisions,
    _sign_bytes,
    _selects_of_constants,
    _casts_of_selects,
    _products_to_half,
    _signs_of_other_widths,
    _differences_from_zero,
    _masked_thread_indices,
    _constant_reciprocals,
    _permuted_shifts,
    _halves_of_minus_zero,
    _known_halves,
    _carries,
    _arithmetic_across_lanes,
]


def hide_operands(function: Function) -> None:
    for user, type, operand in dict.fromkeys(hide for rule in OPERAND_RULES for hide in rule(function)):
        copy, steps = _opaque_copy(type, operand, function)
        function.before[user.row] += [f"  {step}{user.location}" for step in steps]
        function.replace_operand(user, operand, copy)


def _opaque_copy(type: str, operand: str, function: Function) -> tuple[str, list[str]]:
    """The copy's name, and the instructions that make it, word by word.

    Outside pixel shaders `softwqm` is a plain copy. Unlike inline assembly, it leaves a uniform value uniform.
    """
    steps: list[str] = []

    def emit(text: str) -> str:
        name = function.new_name("hidden")
        steps.append(f"{name} = {text}")
        return name

    def cast(opcode: str, value: str, source: str, target: str) -> str:
        return value if source == target else emit(f"{opcode} {source} {value} to {target}")

    if type in ("i32", "float"):
        return emit(f"call {type} @llvm.amdgcn.softwqm({type} {operand})"), steps
    length, element_bits = _shape(type)
    # An element that is poison would spoil its neighbours in the word. A frozen constant is packed as wrongly as any.
    if length > 1 and operand.startswith("<"):
        operand = re.sub(r"\b(?:poison|undef)\b", "zeroinitializer", operand)
    elif length > 1:
        operand = emit(f"freeze {type} {operand}")
    words = -(-length * element_bits // 32)
    exact = f"i{length * element_bits}"
    padded = f"i{32 * words}"
    vector = f"<{words} x i32>"
    value = cast("bitcast", cast("zext", cast("bitcast", operand, type, exact), exact, padded), padded, vector)
    for index in range(words):
        word = emit(f"extractelement {vector} {value}, i32 {index}")
        copy = emit(f"call i32 @llvm.amdgcn.softwqm(i32 {word})")
        value = emit(f"insertelement {vector} {value}, i32 {copy}, i32 {index}")
    return cast("bitcast", cast("trunc", cast("bitcast", value, vector, padded), padded, exact), exact, type), steps
