"""Textures and surfaces: the manual's chapters 9.7.10 and 9.7.11, and the appendix on fetches of CUDA's guide."""

from typing import Any

import numpy as np

from translator.execute.images import Image
from translator.execute.lanes import Array
from translator.execute.memory import Fault, Region
from translator.execute.reference.state import Threads
from translator.execute.reference.values import Compute, dtype_of
from translator.ptx.images import geometry_of
from translator.ptx.opcodes import Opcode
from translator.ptx.program import Instruction


def image_meaning(op: Opcode, watched: Instruction | None) -> Compute:
    is_query, is_fetch = op.name in ("txq", "suq"), op.name in ("tex", "tld4")

    def of_object(threads: Threads, lanes: Array, handle: int, *sources: Any) -> Array | None:
        """A row of results for each lane, or None for a store."""
        if handle == 0:  # NVIDIA's GPUs read zeros from it, and drop stores to it.
            return None if op.name == "sust" else np.zeros((len(lanes), op.vector_size), dtype_of(op.type))
        if handle not in threads.images:
            raise Fault(f"{handle:#x} is no texture or surface of the launch")
        image, region = threads.images[handle]
        if is_query:
            return _query(op, image)
        if op.name != "sust":
            threads.reads_anywhere(region)
        if is_fetch:
            return _fetch(op, image, region, *sources)
        return _access(op, image, region, threads, lanes, watched, *sources)

    def for_each_object(threads: Threads, lanes: Array, handles: Array, *sources: Any) -> Any:
        rows = None
        for handle in set(handles[lanes].tolist()):
            own = lanes & (handles == handle)
            new = of_object(threads, own, handle, *sources)
            rows = new if rows is None or new is None else np.where(own[:, None], new, rows)
        if rows is None:
            return None
        words = list(rows.T.copy())
        return words[0] if is_query else (words, lanes) if is_fetch else words

    return for_each_object


def _query(op: Opcode, image: Image) -> Array:
    """An axis that the image does not have has no texels."""
    width, height, depth = (*image.shape[-2::-1], 0, 0)[:3]
    return np.full((32, 1), depth if "depth" in op else height if "height" in op else width, np.uint32)


def _fetch(op: Opcode, image: Image, region: Region, coordinates: list[Array], *rest: Any) -> Array:
    """No image has more than one level, so the level of detail changes nothing."""
    place, layer = geometry_of(op).split(coordinates)
    offsets = [offset.view(np.int32) for offset in rest[-1]] if rest[-1] else [0] * len(place)
    layer = [index.astype(np.int64) for index in layer]
    if op.types[1].is_integer:
        # These pass the sampler by, so there are zeros outside whatever its address mode.
        indices = [
            index.view(np.int32).astype(np.int64) + offset for index, offset in zip(place, offsets, strict=False)
        ]
        values = image.texels(region.bytes, [*indices, *layer])
    else:
        scales = image.sizes if image.normalized_coordinates else (1, 1, 1)
        in_texels = [
            (coordinate.view(np.float32) * np.float32(scale)).astype(np.float64) + offset
            for coordinate, scale, offset in zip(place, scales, offsets, strict=False)
        ]
        channel = "rgba".index(name) if (name := op.one_of("rgba")) else None
        values = image.sampled(region.bytes, in_texels, layer, channel)
    words = image.as_words(values)
    if op.type.element_bits == 16:
        words = words.view(np.float32).astype(np.float16)
    return words.view(dtype_of(op.type))


def _access(
    op: Opcode,
    image: Image,
    region: Region,
    threads: Threads,
    lanes: Array,
    watched: Instruction | None,
    coordinates: list[Array],
    data: list[Array] | None = None,
) -> Array:
    """The x of a formatted store counts texels, and any other's counts bytes."""
    place, layer = geometry_of(op).split(coordinates)
    x, *others = (value.view(np.int32).astype(np.int64) for value in (*place, *layer))
    size = image.texel_bytes if "p" in op else op.type.bytes * op.vector_size
    place = [x * size if "p" in op else x, *others]
    if (place[0][lanes] % size).any():
        raise Fault(f"a misaligned access to a surface: x must be a multiple of {size}")
    lasts = [image.sizes[0] * image.texel_bytes - size, *(count - 1 for count in image.sizes[1:])]
    clamped = [at.clip(0, last) for at, last in zip(place, lasts, strict=False)]
    inside = lanes if "clamp" in op else lanes & (np.array(clamped) == place).all(0)
    if "trap" in op and (inside != lanes).any():
        raise Fault("the kernel trapped: an access to a surface is out of bounds")
    offsets = (image.offsets_of([0, *clamped[1:]])[0] + clamped[0])[inside]
    if data is None:
        rows = np.zeros((len(lanes), size), np.uint8)
        rows[inside] = region.load(offsets, size)
        if watched:
            threads.note_load(watched, region, inside, offsets, size)
        return rows.view(dtype_of(op.type))
    if inside.any():
        rows = image.from_words(np.stack([*data, *[0 * data[0]] * 3][:4], 1)) if "p" in op else np.stack(data, 1)
        threads.store(watched, region, inside, offsets, rows[inside])
    return None
