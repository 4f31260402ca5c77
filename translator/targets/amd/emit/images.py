"""Textures and surfaces, by the descriptors that HIP makes."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from translator.errors import UntranslatableError
from translator.llvm.builder import Builder
from translator.llvm.types import FLOAT, HALF, I32, VOID, llvm_type
from translator.llvm.values import Value, constant, i1, i32
from translator.ptx.images import Geometry, geometry_of
from translator.ptx.opcodes import Opcode
from translator.targets.amd import descriptors
from translator.targets.amd.descriptors import DESCRIPTORS, Field, Texel
from translator.targets.amd.emit.intrinsics import CONST, GLOBAL, amdgcn, trap
from translator.targets.operations import ImageOperations, LaneOperations, Ordering, Scope, SyncOperations

_NO_FLAGS = i32(0), i32(0)
_TEXEL = FLOAT.times(4)
#: The last of the swizzle's four selectors, and the value with which it selects no channel but 1.
_ALPHA_SOURCE, _CONSTANT_ONE = Field(descriptors.SWIZZLE.start + 9, 3), 1


class AmdImages(ImageOperations):
    """Writes fetches, loads and stores of images as AMD's image and buffer intrinsics."""

    def __init__(self, ir: Builder, family: str, lanes: LaneOperations, sync: SyncOperations) -> None:
        super().__init__(ir)
        self._family = family
        self._fields = DESCRIPTORS[family]
        self._lanes = lanes
        self._sync = sync

    def size(self, handle: Value, axis: int) -> Value:
        """Along an axis that the image does not have CUDA gives 0, where the descriptor has one texel."""
        if axis == 0:
            return self._extent(handle, axis)
        ir = self.ir
        has_axis = ir.icmp("uge", _read(ir, handle, descriptors.TYPE), descriptors.FIRST_IMAGE_TYPE + axis)
        return ir.select(has_axis, self._extent(handle, axis), 0)

    def _extent(self, handle: Value, axis: int) -> Value:
        field = _read(self.ir, handle, (descriptors.PLAIN_WIDTH, self._fields.height, descriptors.DEPTH)[axis])
        return self.ir.add(field, 1) if axis else field

    def fetch(self, op: Opcode, handle: Value, coordinates: list[Value], *rest: Any) -> Value:
        ir, sample = self.ir, partial(self._sample, op, handle, coordinates, *rest)
        if op.types[1].is_integer:
            sample = partial(self._zeros_outside, op, handle, coordinates, rest[-1], sample)
        if geometry_of(op) == (1, False):
            is_buffer = ir.icmp("ult", _read(ir, handle, descriptors.TYPE), descriptors.FIRST_IMAGE_TYPE)
            texel = _either(ir, is_buffer, partial(self._from_buffer, handle, coordinates[0], rest[-1]), sample)
        else:
            texel = sample()
        texel = self._without_missing_alpha(op, handle, texel)
        return ir.cast("fptrunc", texel, HALF.times(4)) if op.type.element_bits == 16 else texel

    def _without_missing_alpha(self, op: Opcode, handle: Value, texel: Value) -> Value:
        """An image with no fourth channel gives 0 for it under CUDA, and HIP's descriptor asks for 1."""
        ir = self.ir
        has_alpha = ir.icmp("ne", _read(ir, handle, _ALPHA_SOURCE), _CONSTANT_ONE)
        if op.name == "tld4":
            return ir.select(has_alpha, texel, 0) if "a" in op else texel
        *colours, alpha = ir.elements(texel)
        return ir.vector([*colours, ir.select(has_alpha, alpha, 0)])

    def _zeros_outside(
        self,
        op: Opcode,
        handle: Value,
        coordinates: list[Value],
        offsets: list[Value] | None,
        sample: Callable[[], Value],
    ) -> Value:
        """Under CUDA, integer coordinates are not clamped or wrapped, whatever the sampler says."""
        ir, is_inside = self.ir, i1(True)
        place, layer = geometry_of(op).split(coordinates)
        for axis, index in enumerate(place):
            moved = ir.add(index, offsets[axis]) if offsets else index
            is_inside = ir.and_(is_inside, ir.icmp("ult", moved, self._extent(handle, axis)))
        if layer:
            # Of the axes after the image's own, one counts its layers and any other has one texel.
            layers = reduce(ir.mul, (self._extent(handle, axis) for axis in range(len(place), 3)))
            is_inside = ir.and_(is_inside, ir.icmp("ult", layer[0], layers))
        return ir.select(is_inside, sample(), 0)

    def _from_buffer(self, handle: Value, x: Value, offsets: list[Value] | None) -> Value:
        """On RDNA the descriptor's length counts bytes where the hardware counts texels, so it is no bound."""
        ir, width = self.ir, self._extent(handle, 0)
        index = ir.call("@llvm.fptosi.sat", I32, ir.intrinsic("floor", x)) if x.type.is_float else x
        index = ir.add(index, offsets[0]) if offsets else index
        index = _clamped(ir, index, ir.sub(width, 1)) if x.type.is_float else index
        index = ir.select(ir.icmp("ult", index, width), index, -1)
        return amdgcn(ir, "struct.buffer.load.format", _TEXEL, _words(ir, handle, 4), index, i32(0), *_NO_FLAGS)

    def _sample(self, op: Opcode, handle: Value, coordinates: list[Value], *rest: Any) -> Value:
        ir = self.ir
        geometry = geometry_of(op)
        *detail, offsets = rest
        gathered = op.one_of("rgba")
        place, layer = geometry.split(coordinates)
        place = [ir.bitcast(coordinate, llvm_type(op.types[1])) for coordinate in place]
        if not gathered:
            place = [self._snapped(handle, axis, coordinate) for axis, coordinate in enumerate(place)]
        place += [ir.cast("uitofp", index, FLOAT) for index in layer]
        if "grad" in op:
            mode, address = "d", [*detail[0][: geometry.axes], *detail[1][: geometry.axes], *place]
        else:
            levels = [level if level.type.is_float else ir.cast("sitofp", level, FLOAT) for level in detail]
            mode, address = "l" if levels else "lz", [*place, *levels]
        if offsets:
            packed = (ir.shl(ir.and_(offset, 63), 8 * axis) for axis, offset in enumerate(offsets[: geometry.axes]))
            mode, address = f"{mode}.o", [reduce(ir.or_, packed), *address]
        name = f"image.{'gather4' if gathered else 'sample'}.{mode}.{_dimension(geometry)}"
        if self._family == "gfx90a":
            if gathered or mode != "lz":
                raise UntranslatableError("gfx90a samples with no level, gradient or offset, and does not gather")
            name = f"image.sample.{_dimension(geometry)}"
        channels = i32(1 << "rgba".index(gathered) if gathered else 15)
        # The sampler itself says whether coordinates are normalised.
        sampler = _words(ir, handle, 4, descriptors.SAMPLER_OFFSET), i1(False)
        return amdgcn(ir, name, _TEXEL, channels, *address, _words(ir, handle, 8), *sampler, *_NO_FLAGS)

    def _snapped(self, handle: Value, axis: int, x: Value) -> Value:
        """The hardware rounds a coordinate before it picks a texel, so one that is not filtered gets the centre."""
        ir = self.ir
        is_plain = ir.icmp("ne", _read(ir, handle, descriptors.UNNORMALISED), 0)
        scale = ir.select(is_plain, 1, ir.cast("uitofp", self._extent(handle, axis), FLOAT))
        index = ir.intrinsic("floor", ir.fmul(x, scale)) if x.type.is_float else ir.cast("sitofp", x, FLOAT)
        centre = ir.binary("fdiv", ir.fadd(index, 0.5), scale)
        if not x.type.is_float:
            return centre
        return ir.select(ir.icmp("ne", _read(ir, handle, descriptors.IS_LINEAR), 0), x, centre)

    def load(self, op: Opcode, handle: Value, coordinates: list[Value]) -> Value:
        ir, surface = self.ir, self._surface(op, handle, coordinates)

        def by_bytes() -> Value:
            whole = I32.times(4)
            before = ir.block
            index = Value(I32, ir.fresh("index"))
            gathered = Value(whole, ir.fresh("gathered"))
            with ir.repeating() as leave_if:
                own, so_far = (
                    ir.phi((constant(value.type, 0), before), (value, ir.block)) for value in (index, gathered)
                )
                x = ir.add(surface.x, own)
                byte = _byte_of(ir, surface.load(x), surface.within_texel(x))
                ir.do(f"{gathered.text} = bitcast {_with_byte(ir, so_far, own, byte)} to {whole}")
                ir.do(f"{index.text} = add {own}, 1")
                leave_if(ir.icmp("eq", index, surface.bytes))
            return gathered

        words = _either(ir, surface.is_whole_texel(), lambda: surface.load(surface.x), by_bytes)
        needed = ir.shuffle(words, words, range(-(-surface.bytes // 4)))
        return ir.reinterpret(needed, llvm_type(op.type).times(op.vector_size))

    def store(self, op: Opcode, handle: Value, coordinates: list[Value], data: list[Value]) -> None:
        ir = self.ir
        surface = self._surface(op, handle, coordinates)
        whole = self.ir.vector(data)
        words = ir.elements(ir.reinterpret(whole, I32.times(-(-whole.bits // 32))))
        texel = ir.vector([*words, *[i32(0)] * 3][:4])
        if "p" in op:
            surface.store(surface.x, texel)
            return
        with ir.only_if(is_whole := surface.is_whole_texel()):
            surface.store(surface.x, texel)
        with ir.only_if(ir.not_(is_whole)):
            self._under_lock(partial(surface.merge, texel))

    def _under_lock(self, work: Callable[[], None]) -> None:
        """Lane by lane. No instruction stores a part of a texel, and other lanes may be storing its other parts."""
        ir = self.ir
        sync = self._sync
        lanes = self._lanes
        lock, here = ir.variable("surface.lock", GLOBAL, "global i32 0"), lanes.ballot(i1(True))
        with ir.counting(ir.intrinsic("ctpop", here)) as rank, ir.only_if(ir.icmp("eq", lanes.rank_among(here), rank)):
            with ir.repeating() as leave_if:
                leave_if(ir.icmp("eq", sync.update("xchg", lock, i32(1), Ordering(Scope.GPU, "acquire")), 0))
            work()
            sync.store(i32(0), lock, Ordering(Scope.GPU, "release"), 4)

    def _surface(self, op: Opcode, handle: Value, coordinates: list[Value]) -> "_Surface":
        ir = self.ir
        geometry = geometry_of(op)
        size = op.type.bytes * op.vector_size
        if size > 16:
            raise UntranslatableError(f"no texel has {size} bytes")
        place, layer = geometry.split(coordinates)
        place = [*place, *layer]
        words = ir.elements(_words(ir, handle, 8))
        shift = i32(0)
        if "b" in op:
            # There is no intrinsic for raw texels, so the image is given a format of its size that converts nothing.
            fields = self._fields
            format, raw = ir.and_(_read(ir, handle, fields.format), 63), i32(fields.formats[Texel(1, 1, "uint")])
            for log, first in enumerate(fields.first_formats, 1):
                is_as_large = ir.icmp("uge", format, first)
                shift = ir.select(is_as_large, log, shift)
                raw = ir.select(is_as_large, fields.formats[Texel(min(4, 2**log), max(1, 2**log // 4), "uint")], raw)
            for (start, bits), value in ((fields.format, raw), (descriptors.SWIZZLE, i32(descriptors.XYZW))):
                kept = ir.and_(words[start // 32], ~((1 << bits) - 1 << start % 32))
                words[start // 32] = ir.or_(kept, ir.shl(value, start % 32))
        if "zero" not in op:  # which the hardware does by itself
            others = [self._extent(handle, axis) for axis in [*range(1, geometry.axes), *[2] * len(layer)]]
            lasts = [ir.sub(ir.shl(self._extent(handle, 0), shift), size if "b" in op else 1)]
            limits = list(zip(place, [*lasts, *(ir.sub(size, 1) for size in others)], strict=True))
            if "clamp" in op:
                place = [_clamped(ir, at, last) for at, last in limits]
            else:
                with ir.only_if(reduce(ir.or_, (ir.icmp("ugt", at, last) for at, last in limits))):
                    trap(ir)
        return _Surface(ir, geometry, place, ir.vector(words), shift, size)


class _Surface:
    """One access. Its x counts bytes, of which a texel has 2 to the `shift`; a formatted store's counts texels."""

    def __init__(
        self, ir: Builder, geometry: Geometry, place: list[Value], image: Value, shift: Value, size: int
    ) -> None:
        self._ir = ir
        self._dimension = _dimension(geometry)
        self._shift = shift
        self.bytes = size
        self.x, self._rest = place[0], (*place[1:], image, *_NO_FLAGS)

    def is_whole_texel(self) -> Value:
        return self._ir.icmp("eq", self._shift, self.bytes.bit_length() - 1)

    def within_texel(self, x: Value) -> Value:
        return self._ir.and_(x, self._ir.sub(self._ir.shl(1, self._shift), 1))

    def load(self, x: Value) -> Value:
        ir = self._ir
        name = f"image.load.{self._dimension}"
        return ir.as_integers(amdgcn(ir, name, _TEXEL, i32(15), ir.ashr(x, self._shift), *self._rest))

    def store(self, x: Value, words: Value) -> None:
        ir, name = self._ir, f"image.store.{self._dimension}"
        amdgcn(ir, name, VOID, ir.bitcast(words, _TEXEL), i32(15), ir.ashr(x, self._shift), *self._rest)

    def merge(self, words: Value) -> None:
        ir = self._ir
        with ir.counting(i32(self.bytes)) as index:
            x = ir.add(self.x, index)
            self.store(x, _with_byte(ir, self.load(x), self.within_texel(x), _byte_of(ir, words, index)))


def _byte_of(ir: Builder, words: Value, index: Value) -> Value:
    word = i32(0)
    for number, each in enumerate(ir.elements(words)):
        word = ir.select(ir.icmp("eq", ir.lshr(index, 2), number), each, word)
    return ir.and_(ir.lshr(word, ir.shl(ir.and_(index, 3), 3)), 255)


def _with_byte(ir: Builder, words: Value, index: Value, byte: Value) -> Value:
    shift = ir.shl(ir.and_(index, 3), 3)
    return ir.vector(
        [
            ir.select(
                ir.icmp("eq", ir.lshr(index, 2), number),
                ir.or_(ir.and_(word, ir.not_(ir.shl(255, shift))), ir.shl(byte, shift)),
                word,
            )
            for number, word in enumerate(ir.elements(words))
        ]
    )


def _either(ir: Builder, condition: Value, first: Callable[[], Value], second: Callable[[], Value]) -> Value:
    labels = [ir.fresh("then"), ir.fresh("else")]
    after = ir.fresh("endif")
    incoming = []
    ir.do(f"br {condition}, label {labels[0]}, label {labels[1]}")
    for label, make in zip(labels, (first, second), strict=True):
        ir.start(label)
        incoming.append((make(), ir.block))
        ir.do(f"br label {after}")
    ir.start(after)
    return ir.phi(*incoming)


def _clamped(ir: Builder, index: Value, last: Value) -> Value:
    return ir.intrinsic("smin", ir.intrinsic("smax", index, 0), last)


def _dimension(geometry: Geometry) -> str:
    return f"{geometry.axes}darray" if geometry.is_layered else f"{geometry.axes}d"


def _words(ir: Builder, handle: Value, count: int, offset: int = 0) -> Value:
    return ir.load(I32.times(count), ir.offset(ir.cast("inttoptr", handle, CONST), offset), 16)


def _read(ir: Builder, handle: Value, field: Field) -> Value:
    word = ir.load(I32, ir.offset(ir.cast("inttoptr", handle, CONST), field.start // 32 * 4), 4)
    return ir.and_(ir.lshr(word, field.start % 32), (1 << field.bits) - 1)
