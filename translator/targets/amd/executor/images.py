"""Image instructions, and the formatted loads of buffers: chapters 9 and 10 of RDNA3's manual. No image is tiled."""

import re
from dataclasses import replace

import numpy as np

from translator.execute.images import STEPS, Image
from translator.execute.lanes import Array
from translator.execute.memory import Fault, Region
from translator.targets.amd import descriptors as fields
from translator.targets.amd.assembly.syntax import Instruction
from translator.targets.amd.descriptors import DESCRIPTORS, Descriptors, Texel
from translator.targets.amd.executor.registers import read_rows, registers_of, write_rows
from translator.targets.amd.executor.state import State, Step

_NAME = re.compile(r"image_(load|store|sample|gather4)(_lz|_l|_d)?(_o)?(_g16)?|buffer_load(_d16)?_format_([xyzw]+)")
#: By an image's number of axes. The executor takes a layer for one more axis, as the instruction says.
_TYPES = {1: 8, 2: 9, 3: 10}
_NUMBERS = {"uint": "u", "sint": "i", "float": "f", "unorm": "u", "snorm": "i"}


def descriptors_of(version: int) -> Descriptors:
    return DESCRIPTORS["gfx908" if version < 10 else f"gfx{version}"]


def describe_image(family: Descriptors, image: Image, address: int, is_texture: bool) -> bytes:
    """The object that HIP would make."""
    numbers, channels = [number for number, kind in _NUMBERS.items() if kind == image.dtype.kind], image.shape[-1]
    texel = Texel(image.dtype.itemsize, channels, numbers[-1 if image.read_as_float else 0])
    width, height, depth = image.sizes
    swizzle = sum(
        selector << 3 * axis for axis, selector in enumerate([4, 5, 6, 7][:channels] + [0, 0, 0, 1][channels:])
    )
    values = {fields.SWIZZLE: swizzle, fields.PLAIN_WIDTH: width, fields.UNNORMALISED: not image.normalized_coordinates}
    values |= {fields.EDGE: fields.EDGES[image.edge], fields.IS_LINEAR: image.filter == "linear"}
    if is_texture and image.is_linear_memory:
        values |= {fields.BUFFER_BASE: address, fields.STRIDE: image.texel_bytes}
        values |= {family.buffer_format: family.buffer_formats[texel]}
        values |= {fields.LENGTH: width * image.texel_bytes if family.counts_bytes else width}
    else:
        values |= {fields.BASE: address >> 8, family.format: family.formats[texel]}
        values |= {family.width: width - 1, family.height: height - 1, fields.DEPTH: depth - 1}
        values |= {fields.TYPE: _TYPES[len(image.shape) - 1]}
    return sum(value << field.start for field, value in values.items()).to_bytes(fields.OBJECT_BYTES, "little")


def _image_of(wave: State, whole: int, family: Descriptors, is_buffer: bool) -> tuple[Image, Region]:
    if is_buffer != (fields.TYPE.of(whole) < fields.FIRST_IMAGE_TYPE):
        raise Fault("a descriptor of linear memory is used for an image, or the other way round")
    field, formats = (family.buffer_format, family.buffer_formats) if is_buffer else (family.format, family.formats)
    known = (texel for texel, format in formats.items() if format == field.of(whole))
    address = fields.BUFFER_BASE.of(whole) if is_buffer else fields.BASE.of(whole) << 8
    if not (found := next(known, None)) or not (region := wave.memory.region_at(address)):
        raise Fault("this is no texture or surface of the launch")
    dtype = np.dtype(f"{_NUMBERS[found.number]}{found.channel_bytes}")
    sizes = (
        [fields.LENGTH.of(whole)]
        if is_buffer
        else [extent.of(whole) + 1 for extent in (fields.DEPTH, family.height, family.width)]
    )
    return Image((*sizes, found.channels), dtype, read_as_float="norm" in found.number, missing_alpha=1), region


def _with_sampler(image: Image, whole: int) -> Image:
    return replace(
        image,
        filter="linear" if fields.IS_LINEAR.of(whole) else "point",
        address=next(name for name, code in fields.EDGES.items() if code == fields.EDGE.of(whole)),
        normalized_coordinates=not fields.UNNORMALISED.of(whole),
    )


def compile_image(instruction: Instruction, version: int) -> Step | None:
    if not (found := _NAME.fullmatch(instruction.name)):
        return None
    family = descriptors_of(version)
    action = found[1] or "load"
    is_buffer = not found[1]
    names = re.findall(r"[vs](?:\d+|\[\d+:\d+\])", " ".join(instruction.operands))
    data, *addresses = (x for name in names if (x := registers_of(name, "v")))
    scalars = [x for name in names if (x := registers_of(name, "s"))][: 1 if action in ("load", "store") else 2]
    mask = (1 << len(found[6])) - 1 if is_buffer else instruction.number("dmask")
    dimension = instruction.modifiers.get("dim", "_1D" if is_buffer else "")
    layers = int(dimension.endswith("ARRAY") or "da" in instruction.modifiers)
    channels = range(4) if action == "gather4" else [channel for channel in range(4) if mask >> channel & 1]
    is_d16 = bool(found[5]) or "d16" in instruction.modifiers

    def unpacked(words: list[Array], kind: str) -> list[Array]:
        if "a16" not in instruction.modifiers:
            return [word.view(f"{kind}4") for word in words]
        return [word.view(f"{kind}2")[half::2].astype(f"{kind}4") for word in words for half in (0, 1)]

    def descriptor(wave: State) -> int:
        return sum(
            wave.s[register] << start + 32 * index
            for registers, start in zip(scalars, (0, 8 * fields.SAMPLER_OFFSET), strict=False)
            for index, register in enumerate(registers)
        )

    def step(wave: State) -> None:
        if not wave.exec:
            return
        whole = wave.common(descriptor)
        image, region = _image_of(wave, whole, family, is_buffer)
        # CDNA's instructions do not say how many axes there are, and go by the descriptor.
        axes = (
            int(dimension.removesuffix("_ARRAY")[-2]) if dimension else fields.TYPE.of(whole) - _TYPES[1] + 1 - layers
        )
        gradients = 2 * (-(-axes // 2) if found[4] else axes) * (found[2] == "_d")
        words = [wave.v[register] for registers in addresses for register in registers]
        if action != "store":
            wave.reads_anywhere(region)
        if action in ("sample", "gather4"):
            shifts = words.pop(0) if found[3] else 0 * words[0]
            floats = unpacked(words[gradients:], "f")
            image = _with_sampler(image, whole)
            place = [_in_texels(image, axis, floats[axis], shifts) for axis in range(axes)]
            layer = [np.rint(np.nan_to_num(index)).astype(np.int64) for index in floats[axes:][:layers]]
            values = image.sampled(region.bytes, place, layer, mask.bit_length() - 1 if action == "gather4" else None)
        else:
            indices = [word.astype(np.int64) for word in unpacked(words, "u")[: axes + layers]]
            offsets, inside = image.offsets_of(indices)
            lanes = inside & wave.active
            region.check(offsets[lanes], image.texel_bytes, action == "store")
            if action == "store":
                _store(wave, image, region, offsets, lanes, read_rows(wave, data), channels)
                return
            values = image.texels(region.bytes, [np.where(wave.active, index, -1) for index in indices])
        rows = image.as_words(values)[:, channels]
        if is_d16:
            rows = np.pad(rows.view(np.float32).astype(np.float16), ((0, 0), (0, len(channels) % 2)))
        write_rows(wave, data.start, np.ascontiguousarray(rows))

    return step


def _in_texels(image: Image, axis: int, coordinate: Array, shifts: Array) -> Array:
    """The hardware rounds it to fixed point, even for a point filter."""
    scaled = coordinate * np.float32(image.sizes[axis] if image.normalized_coordinates else 1)
    return np.rint(scaled.astype(np.float64) * STEPS) / STEPS + ((shifts >> 8 * axis & 63 ^ 32).astype(np.int64) - 32)


def _store(
    wave: State, image: Image, region: Region, offsets: Array, lanes: Array, rows: Array, channels: range | list[int]
) -> None:
    texels = np.zeros((wave.width, 4), np.uint32)
    texels[:, channels] = rows
    wave.store("global", region.address + offsets, lanes, image.from_words(texels))
