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
    one: Compute = _query if op.name in ("txq", "suq") else _fetch if op.name in ("tex", "tld4") else _access

    def for_each_object(threads: Threads, lanes: Array, handles: Array, *sources: Any) -> Any:
        rows = None
        for handle in set(handles[lanes].tolist()):
            own = lanes & (handles == handle)
            if handle == 0 and one is _fetch:  # NVIDIA's GPUs read zeros from it.
                new = np.zeros((len(lanes), op.vector_size), dtype_of(op.type))
            elif handle in threads.images:
                if op.name in ("tex", "tld4", "suld"):
                    threads.reads_anywhere(threads.images[handle][1])
                new = one(op, *threads.images[handle], *((threads, own, watched) if one is _access else ()), *sources)
            else:
                raise Fault(f"{handle:#x} is no texture or surface of the launch")
            rows = new if rows is None or new is None else np.where(own[:, None], new, rows)
        if rows is None:
            return None
        words = list(rows.T.copy())
        return words[0] if one is _query else (words, lanes) if one is _fetch else words

    return for_each_object


def _query(op: Opcode, image: Image, _: Region) -> Array:
    return np.full((32, 1), image.sizes[("height" in op) + 2 * ("depth" in op)], np.uint32)


def _fetch(op: Opcode, image: Image, region: Region, coordinates: list[Array], *rest: Any) -> Array:
    """No image has more than one level, so the level of detail changes nothing."""
    place, layer = geometry_of(op).split(coordinates)
    offsets = [x.view(np.int32) for x in rest[-1]] if rest[-1] else [0] * len(place)
    if op.types[1].is_integer:
        place = [x.view(np.int32) + 0.5 for x in place]
    else:
        scales = image.sizes if image.normalized_coordinates else (1, 1, 1)
        place = [(x.view(np.float32) * np.float32(y)).astype(np.float64) for x, y in zip(place, scales, strict=False)]
    place = [x + offset for x, offset in zip(place, offsets, strict=False)]
    if image.is_linear_memory and op.types[1].is_integer:
        values = image.texels(region.bytes, [np.floor(place[0]).astype(np.int64)])
    else:
        channel = "rgba".index(name) if (name := op.one_of("rgba")) else None
        values = image.sampled(region.bytes, place, [x.astype(np.int64) for x in layer], channel)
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
