"""Textures and surfaces as a launch gives them, and what a fetch makes of their texels on any GPU."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from translator.errors import LaunchError
from translator.execute import floats
from translator.execute.lanes import Array

_CHOICES: dict[str, tuple[Any, ...]] = {
    "filter": ("point", "linear"),
    "address": ("clamp", "border", "wrap", "mirror"),
    "normalized_coordinates": (False, True),
    "read_as_float": (False, True),
}
_DTYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4")
_LONGEST_SIDE, _MOST_LAYERS = 16384, 2048
#: A filter's weights have eight bits after the point.
STEPS = 256


@dataclass(frozen=True)
class Image:
    """One texture or surface: its shape, the format of its texels, and how it is addressed and filtered."""

    #: The array's: its depth or layers and its height if it has them, its width, and its channels.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    filter: str = "point"
    address: str = "clamp"
    normalized_coordinates: bool = False
    read_as_float: bool = False
    #: What stands for the fourth channel of an image with fewer: 0 under CUDA, and 1 under HIP.
    missing_alpha: int = 0

    @classmethod
    def of(cls, array: Array, settings: dict[str, Any]) -> "Image":
        for key, value in settings.items():
            if key not in _CHOICES:
                raise LaunchError(f"a texture has no {key!r}; its keys are array, {', '.join(_CHOICES)}")
            if type(value) is not type(_CHOICES[key][0]) or value not in _CHOICES[key]:
                raise LaunchError(f"{key} must be one of {', '.join(map(str, _CHOICES[key])).lower()}")
        if not 2 <= array.ndim <= 4 or array.shape[-1] not in (1, 2, 4) or not array.size:
            raise LaunchError(f"an image's last axis has 1, 2 or 4 channels, after 1 to 3 others; not {array.shape}")
        if array.dtype.str[1:] not in _DTYPES:
            raise LaunchError(f"an image holds f16, f32, or integers of up to 32 bits; not {array.dtype}")
        image = cls(array.shape, array.dtype, **settings)
        if not image.is_linear_memory and (max(image.sizes[:2]) > _LONGEST_SIDE or image.sizes[2] > _MOST_LAYERS):
            raise LaunchError(f"an image has at most {_LONGEST_SIDE} texels a side, and {_MOST_LAYERS} layers")
        if image.read_as_float and array.dtype.kind != "f" and array.itemsize == 4:
            raise LaunchError("only integers of 8 or 16 bits can be read as floats")
        if image.filter == "linear" and not image.gives_floats:
            raise LaunchError("a linear filter needs floats, or read_as_float")
        return image

    @property
    def sizes(self) -> tuple[int, ...]:
        """Along x, y and z."""
        return (*self.shape[-2::-1], 1, 1)[:3]

    @property
    def texel_bytes(self) -> int:
        return self.shape[-1] * self.dtype.itemsize

    @property
    def gives_floats(self) -> bool:
        return self.dtype.kind == "f" or self.read_as_float

    @property
    def is_linear_memory(self) -> bool:
        """Such memory has no sampler, so a row with a sampler of its own is a 1D array."""
        return len(self.shape) == 2 and (self.filter, self.address, self.normalized_coordinates) == (
            "point",
            "clamp",
            False,
        )

    @property
    def edge(self) -> str:
        """CUDA clamps where coordinates that are not normalised would repeat."""
        return "clamp" if self.address in ("wrap", "mirror") and not self.normalized_coordinates else self.address

    def offsets_of(self, indices: list[Array]) -> tuple[Array, Array]:
        """In bytes, and whether each texel is inside."""
        offsets, inside = 0, True
        for index, size in reversed(list(zip(indices, self.sizes, strict=False))):
            offsets, inside = offsets * size + index, inside & (index >= 0) & (index < size)
        return offsets * self.texel_bytes, inside

    def texels(self, contents: Array, indices: list[Array]) -> Array:
        """Four channels for each lane, as f64. Outside the image, those that it has are zeros."""
        offsets, inside = self.offsets_of(indices)
        own = contents[np.where(inside, offsets, 0)[:, None] + np.arange(self.texel_bytes)].view(self.dtype)
        values = np.tile([0.0, 0.0, 0.0, self.missing_alpha], (len(own), 1))
        values[:, : own.shape[1]] = np.where(inside[:, None], own, 0)
        if self.read_as_float and self.dtype.kind != "f":
            values[:, : own.shape[1]] = np.maximum(values[:, : own.shape[1]] / np.iinfo(self.dtype).max, -1)
        return values

    def as_words(self, values: Array) -> Array:
        return (values.astype(np.float32) if self.gives_floats else values.astype(np.int64).astype("u4")).view("u4")

    def from_words(self, words: Array) -> Array:
        """The bytes of a texel for each row of four words. Integers are clamped, and floats truncated."""
        own = words[:, : self.shape[-1]].copy()
        if self.dtype == np.float16:
            return floats.encode(floats.decode(own, "f32"), "f16", "rz").view(np.uint8)
        if self.dtype == np.float32:
            return own.view(np.uint8)
        limits = np.iinfo(self.dtype)
        return own.view(f"{self.dtype.kind}4").clip(limits.min, limits.max).astype(self.dtype).view(np.uint8)

    def addressed(self, index: Array, axis: int) -> Array:
        size = self.sizes[axis]
        if self.edge == "mirror":
            return np.minimum(index % (2 * size), 2 * size - 1 - index % (2 * size))
        return {"clamp": index.clip(0, size - 1), "wrap": index % size, "border": index}[self.edge]

    def sampled(self, contents: Array, place: list[Array], layer: list[Array], channel: int | None = None) -> Array:
        """`place` is in texels. With a `channel` it gathers that from the four texels that a filter would weigh."""
        place = [np.nan_to_num(coordinate.astype(np.float64)).clip(-(2**40), 2**40) for coordinate in place]
        layer = [index.clip(0, self.sizes[len(place)] - 1) for index in layer]

        def at(indices: list[Array]) -> Array:
            return self.texels(contents, [*map(self.addressed, indices, range(3)), *layer])

        if self.filter == "point" and channel is None:
            return at([np.floor(coordinate).astype(np.int64) for coordinate in place])
        lows, fractions = np.divmod(
            [np.rint((coordinate - 0.5) * STEPS).astype(np.int64) for coordinate in place], STEPS
        )
        if channel is not None:
            corners = ((0, 1), (1, 1), (1, 0), (0, 0))
            return np.stack([at([lows[0] + x, lows[1] + y])[:, channel] for x, y in corners], 1)
        total = np.zeros((len(lows[0]), 4))
        for corner in product((0, 1), repeat=len(place)):
            weights = np.prod(
                [fraction if far else STEPS - fraction for fraction, far in zip(fractions, corner, strict=True)], 0
            )[:, None]
            texels = at([low + far for low, far in zip(lows, corner, strict=True)])
            total += np.where(weights, weights / STEPS ** len(place) * texels, 0)
        return total
