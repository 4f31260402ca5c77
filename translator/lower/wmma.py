"""Carries out a plan's steps: gathers operands, multiplies with WMMAs, and converts accumulators."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from translator.lower.builder import Builder
from translator.lower.factors import bits_as_nibbles, describe, expanded, widened
from translator.lower.lanes import gather_elements, lane_has_bit, move
from translator.lower.origins import Role
from translator.lower.values import Value, i1, i32, llvm_type, shape_of, vector_type, with_element
from translator.mma.layouts import TILE, Layout, Scheme, bits_of, dense_layout, gathered_type, index_of, nvidia_layout
from translator.mma.steps import Convert, Multiply
from translator.ptx.matrices import Fragment, MmaForm, mma_form

#: Says what the instructions that follow are for.
SetRole: TypeAlias = Callable[[Role], None]
_RESULT_WORDS = 8


def convert(ir: Builder, scheme: Scheme, step: Convert, source: Value | list[Value]) -> Value | list[Value]:
    fragment, mover = step.fragment, gather_elements if scheme.imitates_d4r else move
    theirs, ours = nvidia_layout(fragment), scheme.packed_shadow(fragment)
    # With --wide-accumulators the shadow is of f32, and still crosses the lanes as f16.
    narrow = llvm_type(fragment.type.times(scheme.shadow(fragment).words))
    if step.is_local:
        if isinstance(source, list):
            return ir.cast("fpext", ir.bitcast(ir.vector(source), narrow), llvm_type(step.signature.results[0].type))
        return ir.elements(ir.bitcast(ir.cast("fptrunc", source, narrow), vector_type("i32", ours.words)))
    if isinstance(source, list):
        if step.is_free:
            theirs = Layout((None,) * 5, theirs.element, theirs.register)

        def to_shadow(ir: Builder, *words: Value) -> Value:
            return ir.bitcast(ir.vector(mover(ir, words, theirs, ours)), narrow)

        name = f"{'spread' if step.is_free else 'convert.in'}.{describe(fragment)}"
        return ir.cast("fpext", ir.outlined(name, to_shadow, *source), llvm_type(step.signature.results[0].type))

    def to_words(ir: Builder, shadow: Value) -> Value:
        return ir.vector(mover(ir, ir.elements(ir.bitcast(shadow, vector_type("i32", ours.words))), ours, theirs))

    return ir.elements(ir.outlined(f"convert.out.{describe(fragment)}", to_words, ir.cast("fptrunc", source, narrow)))


def multiply(
    ir: Builder,
    scheme: Scheme,
    step: Multiply,
    role: SetRole,
    a: list[Value],
    b: list[Value],
    c: list[Value],
    *sparsity: Value,
) -> tuple[Value, ...]:
    form, stem = mma_form(step.opcode), ir.stem
    role(Role.OPERAND_A)
    ir.stem = "a"
    a_tiles = _operand(ir, scheme, step, form.a, expanded(ir, form.a, a, sparsity))
    role(Role.OPERAND_B)
    ir.stem = "b"
    if scheme.imitates_d4r and not step.shared:
        b = b + [i32(0)] * len(b)
    b_tiles = _operand(ir, scheme, step, form.b, b)

    ir.stem = stem
    frames, results, is_narrow = _Frames(scheme, form, step.shared), [], shape_of(c[0].type)[1] == "half"
    # LLVM would merge equal products, and leave a site without the WMMA that the plan gives it.
    adds_while_rounding = is_narrow and form.d.type.bits == 16 and not (scheme.imitates_d4r or step.is_repeated)
    role(Role.ROUNDING if is_narrow else Role.MULTIPLY)
    starts = [_widened(ir, start) if is_narrow else start for start in frames.join(ir, c)]
    for index, start in enumerate(starts):
        if is_narrow:
            role(Role.MULTIPLY)
        factors = zip(a_tiles[index % len(a_tiles)], b_tiles[index % len(b_tiles)], strict=True)
        # The products of bytes cannot overflow by themselves, so clamping the last addition clamps the exact sum.
        total = Value(start.type, "zeroinitializer") if "satfinite" in step.opcode or adds_while_rounding else start
        for a_tile, b_tile in factors:
            total = _wmma(ir, form, a_tile, b_tile, total)
        if adds_while_rounding:
            role(Role.ROUNDING)
            total = _add_and_round(ir, total, start)
        results.append(ir.intrinsic("sadd.sat", total, start) if "satfinite" in step.opcode else total)
    shadows, type = frames.split(ir, results), llvm_type(step.signature.results[0].type)
    if shadows[0].type != type:
        role(Role.ROUNDING)
    return tuple(ir.cast("fptrunc", shadow, type) for shadow in shadows)


def _widened(ir: Builder, halves: Value) -> Value:
    return ir.cast("fpext", halves, with_element(halves.type, "float"))


def _add_and_round(ir: Builder, products: Value, addend: Value) -> Value:
    """`v_fma_mix` widens, adds in f32 and rounds, all in one. LLVM takes it only for a factor that it cannot see."""
    one = ir.emit("float", 'call float asm "", "=s,0"(float 1.0) nounwind willreturn memory(none)')
    ones = ir.vector([one] * _RESULT_WORDS)
    rounded = ir.cast("fptrunc", ir.intrinsic("fma", products, ones, addend), with_element(addend.type, "half"))
    # Or else it sinks to its use, and the products of many WMMAs wait for it in registers.
    return ir.pinned(rounded)


def _wmma(ir: Builder, form: MmaForm, a: Value, b: Value, c: Value) -> Value:
    """Always into f32 or i32: the WMMAs with 16-bit results are far less accurate."""
    if form.a.type.is_integer:
        signs = i1(form.b.type.is_signed), i1(form.a.type.is_signed)
        name = f"wmma.i32.16x16x16.iu{max(4, form.a.type.bits)}"
        return ir.amdgcn(name, c.type, signs[0], b, signs[1], a, c, i1(False))
    return ir.amdgcn(f"wmma.f32.16x16x16.{gathered_type(form.a.type).name}", c.type, b, a, c)


def _operand(ir: Builder, scheme: Scheme, step: Multiply, fragment: Fragment, given: list[Value]) -> list[list[Value]]:
    """A's or B's tiles: for each 16 rows or columns, one for each 16 of k."""
    type, is_xor, name = gathered_type(fragment.type), "xor" in step.opcode, f"{fragment.matrix}.{describe(fragment)}"
    if scheme.imitates_d4r or fragment.matrix == "a":
        # Left alone, the scheduler hoists gathers until they spill.
        ir.amdgcn("sched.barrier", "void", i32(0))
    if fragment.matrix in step.in_slabs:
        name, body = f"slabs.{name}", partial(_from_slabs, fragment, is_xor)
    else:
        is_pair = len(given) > dense_layout(fragment).words
        name, body = f"operand.{name}{'.pair' * is_pair}", partial(_gather, scheme, fragment, is_pair, is_xor)
    whole = ir.outlined(name + ".xor" * is_xor, body, *given)
    per_tile = TILE * max(4, type.bits) // 32 if type.is_integer else TILE
    starts = range(0, shape_of(whole.type)[0], per_tile)
    tiles = [ir.shuffle(whole, whole, range(start, start + per_tile)) for start in starts]
    steps = max(1, fragment.shape.k // TILE) * (2 if is_xor else 1)
    return [tiles[first : first + steps] for first in range(0, len(tiles), steps)]


def _gather(scheme: Scheme, fragment: Fragment, is_pair: bool, is_xor: bool, ir: Builder, *given: Value) -> Value:
    words, source, type = list(given), dense_layout(fragment), gathered_type(fragment.type)
    if type != fragment.type:
        words, source = widened(ir, fragment, words), source.opened()
    if is_pair:
        source = source.stacked("m3" if fragment.matrix == "a" else "n3")
    words = move(ir, words, source, scheme.operand(fragment))
    return _as_operand(ir, fragment, is_xor, words)


def _from_slabs(fragment: Fragment, is_xor: bool, ir: Builder, *slabs: Value) -> Value:
    words = [word for slab in slabs for word in ir.elements(slab)]
    is_fp8 = gathered_type(fragment.type) != fragment.type
    return _as_operand(ir, fragment, is_xor, widened(ir, fragment, words) if is_fp8 else words)


def _as_operand(ir: Builder, fragment: Fragment, is_xor: bool, words: list[Value]) -> Value:
    type = gathered_type(fragment.type)
    if is_xor:  # popc(a ^ b) is the dot product of (a, ~a) and (~b, b)
        opposite = list(map(ir.not_, words))
        words = words + opposite if fragment.matrix == "a" else opposite + words
    if type.bits == 1:
        words = bits_as_nibbles(ir, words)
    if fragment.shape.k < TILE:
        own, zeros = fragment.shape.k // 2, [i32(0)] * ((TILE - fragment.shape.k) // 2)
        words = [word for first in range(0, len(words), own) for word in words[first : first + own] + zeros]
    whole = ir.vector(words)
    return whole if type.is_integer else ir.bitcast(whole, vector_type(llvm_type(type), 2 * len(words)))


class _Frames:
    """Puts the shadows of a site or a pair together as the WMMAs' accumulators, and takes the results apart."""

    def __init__(self, scheme: Scheme, form: MmaForm, shared: str | None) -> None:
        self._whole, self._own, self._shared = scheme.result(form.d), scheme.shadow(form.d), shared
        self._name = f"split.{describe(form.d)}"
        # A site with eight columns leaves half of the registers to its partner, or to nobody.
        self._registers = self._own.register if "n3" in self._own.register else (*self._own.register, "n3")

    def join(self, ir: Builder, shadows: list[Value]) -> list[Value]:
        if self._shared == "b":
            shadows = [ir.select(lane_has_bit(ir, self._whole.lane.index("m3")), shadows[1], shadows[0])]
        first, second, *_ = *shadows, Value(shadows[0].type, "undef")
        order = [index_of(bits_of(index, self._whole.register), self._registers) for index in range(self._whole.words)]
        return [ir.shuffle(first, second, order[i : i + _RESULT_WORDS]) for i in range(0, len(order), _RESULT_WORDS)]

    def split(self, ir: Builder, results: list[Value]) -> list[Value]:
        order = [index_of(bits_of(index, self._registers), self._whole.register) for index in range(self._whole.words)]
        size = self._own.words
        if "q0" in self._whole.register:
            # Each lane has a result for both products of a WMMA, and that for its own product is the right one.
            step, upper = 1 << self._whole.register.index("q0"), lane_has_bit(ir, self._whole.lane.index("q0"))
            low, high = (ir.shuffle(results[0], results[1], [x + by for x in order[:size]]) for by in (0, step))
            return [ir.select(upper, high, low)]
        parts = [order[:size], order[size:]] if self._shared == "a" else [order[:size]]
        shadows = [ir.shuffle(results[0], results[-1], part) for part in parts]
        if self._shared == "b":
            both = ir.outlined(self._name, self._separate_rows, shadows[0])
            return [ir.shuffle(both, both, range(start, start + size)) for start in (0, size)]
        return shadows

    def _separate_rows(self, ir: Builder, joint: Value) -> Value:
        """Two sites with eight rows each lie in alternate lanes; each shadow repeats its own in the other's."""
        source = Layout(self._whole.lane, (), self._own.register)
        words = move(ir, ir.elements(ir.as_integers(joint)), source, self._own.stacked("m3"))
        return ir.bitcast(ir.vector(words), vector_type(shape_of(joint.type)[1], len(words)))
