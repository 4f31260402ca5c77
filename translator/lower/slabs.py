"""Makes slabs: 16 bytes along k of each of an operand's 16 rows, in the lanes where a WMMA wants them.

Here o0 to o3 are the bits of the row, which is B's column, and t0 and t1 say which of the four words.
"""

from functools import partial, reduce
from typing import Any

from translator.lower.builder import Builder
from translator.lower.lanes import from_lane, lane_has_bit, lane_part, move, trade, trade_halves
from translator.lower.matrix_memory import default_stride
from translator.lower.values import Value, i32, pointer_type
from translator.mma.layouts import Bits, Layout, Scheme, axis_bits, bits_of, index_of, named, nvidia_layout
from translator.mma.steps import Gather, LoadRows, LoadTile, RowAddresses, Rows, Supplying
from translator.ptx.matrices import is_transposed, moved_fragment

_SLAB = "<4 x i32>"
_COUPLE = Layout(named("t0 t1 o0 o1 o2"), (), named("o3"))


def supply(ir: Builder, scheme: Scheme, step: Supplying, *sources: Any) -> Value:
    matrix = step.purpose.matrix
    lanes = _rows_by_lane(scheme.columns if matrix == "a" else scheme.rows)
    if isinstance(step, Gather):
        (source,) = sources
        if isinstance(source, list):
            return ir.outlined(f"gather.{matrix}", partial(_gather, _COUPLE, lanes), *source)
        # A shadow's columns become k: n0 is within the word, n1 picks the register and n2 the half of the wave.
        shadow = Layout((*_rows_by_lane(scheme.columns), "t1"), (), named("t0"))
        packed = ir.cast("fptrunc", source, "<4 x half>") if source.bits > 64 else source
        return ir.outlined("forward", partial(_gather, shadow, lanes), *ir.elements(ir.bitcast(packed, "<2 x i32>")))
    if isinstance(step, RowAddresses):
        first, second = (reduce(ir.add, terms) if terms else i32(0) for terms in sources)
        count = step.signature.results[0].type.count
        name = f"rows.{matrix}.{'.'.join(map(str, step.rows.matrices))}{'.trans' * step.rows.is_transposed}.{count}"
        body = partial(_row_addresses, lanes, step.rows, count)
        return ir.outlined(name, body, first, first if sources[0] == sources[1] else second, i32(step.rows.distance))
    transposed = is_transposed(step.opcode)
    if isinstance(step, LoadRows):
        addresses, (*terms, offset) = sources
        name = f"read.{matrix}{'.trans' * transposed}.{addresses.bits // 32}"
        return ir.outlined(
            name,
            partial(_read_shared, lanes, transposed),
            addresses,
            reduce(ir.add, terms) if terms else i32(0),
            offset,
        )
    assert isinstance(step, LoadTile)
    return _read(lanes, transposed, ir, _tile_addresses(ir, lanes, step, *sources))


def _rows_by_lane(bits: Bits) -> Bits:
    return tuple(bit and f"o{bit[1]}" for bit in bits)


def _gather(source: Layout, lanes: Bits, ir: Builder, *words: Value) -> Value:
    return ir.vector(move(ir, words, source, Layout((*lanes, None), (), named("t0 t1"))))


def _places(ir: Builder, lanes: Bits, count: int) -> list[tuple[Value, Value]]:
    """For each of a lane's reads, its row of memory among the eight, and its byte in that.

    In four parts a lane reads two columns from each of four rows, and swaps one of them with its neighbour.
    """
    if count == 1:
        return [(lane_part(ir, lanes, {"o0": 1, "o1": 2, "o2": 4}), i32(0))]
    odd, column = lane_part(ir, lanes, {"o0": 1}), lane_part(ir, lanes, {"o1": 4, "o2": 8})
    return [(ir.add(odd, 2 * index), column) for index in range(count)]


def _row_addresses(
    lanes: Bits, rows: Rows, count: int, ir: Builder, first: Value, second: Value, distance: Value
) -> Value:
    """Lane 8 i + r was given the address of row r of matrix i. LLVM merges the two permutes if they are one."""
    upper, addresses = lane_has_bit(ir, lanes.index("o3")), []
    matrix = ir.select(upper, *(32 * index for index in rows.matrices[::-1]))
    for row, column in _places(ir, lanes, count):
        holder = ir.add(matrix, ir.shl(row, 2))
        start = ir.select(upper, from_lane(ir, second, holder), from_lane(ir, first, holder))
        addresses.append(ir.add(start, ir.add(column, ir.select(upper, distance, 0))))
    return ir.vector(addresses) if count > 1 else addresses[0]


def _read_shared(lanes: Bits, transposed: bool, ir: Builder, addresses: Value, base: Value, offset: Value) -> Value:
    starts = (ir.cast("inttoptr", ir.add(address, base), pointer_type("shared")) for address in ir.elements(addresses))
    return _read(lanes, transposed, ir, [ir.offset(start, offset) for start in starts])


def _read(lanes: Bits, transposed: bool, ir: Builder, pointers: list[Value]) -> Value:
    if len(pointers) > 1:
        words = [ir.load("i32", pointer, 4) for pointer in pointers]
    else:
        row = ir.load(_SLAB, pointers[0], 16)
        if not transposed:
            return row
        # Eight lanes have eight rows, and transpose them among themselves.
        words, layout = ir.elements(row), Layout(lanes, (), named("a b"))
        for bit, name in enumerate(("o1", "o2")):
            words, layout = trade(ir, words, layout, bit, lanes.index(name))
    return ir.vector([trade_halves(ir, word, lanes.index("o0")) for word in words])


def _tile_addresses(ir: Builder, lanes: Bits, step: LoadTile, *sources: Value | None) -> list[Value]:
    fragment, halves = moved_fragment(step.opcode), []
    across, along = fragment.axes[not fragment.row_major], fragment.axes[fragment.row_major]
    for register, address, stride in zip(step.registers, sources[::2], sources[1::2], strict=True):
        assert address
        bits = bits_of(register, nvidia_layout(fragment).register)
        line, element = (index_of(bits, axis_bits(axis, getattr(fragment.shape, axis))) for axis in (across, along))
        pitch = ir.lshr(ir.mul(ir.resize(stride or default_stride(fragment), 64), fragment.type.bits), 3)
        start = ir.offset(ir.offset(address, ir.mul(pitch, line)), element * fragment.type.bits // 8)
        halves.append((start, pitch))
    upper = lane_has_bit(ir, lanes.index("o3"))
    start, pitch = (ir.select(upper, high, low) for low, high in zip(*halves, strict=True))
    places = _places(ir, lanes, 4 if is_transposed(step.opcode) else 1)
    return [ir.offset(ir.offset(start, ir.mul(pitch, ir.resize(row, 64))), column) for row, column in places]
