"""Tensor maps of 4-bit elements, packed and padded."""

import numpy as np
import pytest

from tests.executors import EXECUTORS, result_of
from tests.translator.lower.sync.test_bulk_copies import Problem, with_a_map
from translator import encode_tensor_map
from translator.errors import LaunchError, RunError

PADDED = {"buffer": "tensor", "dtype": "b4x16_p64", "dims": [256, 6], "strides": [160], "box": [128, 8], "swizzle": 128}


def in_nibbles(problem, dtype, corner):
    """The same bytes, counted as twice the elements."""
    for key in ("dims", "box"):
        problem.spec[key] = [2 * problem.spec[key][0], *problem.spec[key][1:]]
    problem.spec["dtype"], problem.corner = dtype, corner
    return problem


@pytest.mark.parametrize("on", EXECUTORS)
def test_packed_elements_are_copied_as_bytes(on):
    problem = in_nibbles(Problem("u8", [41, 9], [64, 12], [-16, 2], 64), "b4x16", "{-32, 2}")
    problem.assert_loaded(result_of(on, with_a_map(*problem.load()), problem.launch()))


@pytest.mark.parametrize("on", EXECUTORS)
@pytest.mark.parametrize("column", [128, 256])
def test_each_16_padded_elements_take_16_bytes(on, column):
    """The mbarrier counts only the bytes that are read."""
    problem = in_nibbles(Problem("u8", [128, 6], [64, 8], [0, 0], 128), "b4x16_p64", f"{{{column}, -1}}")
    tile = result_of(on, with_a_map(*problem.load()), problem.launch())[:1024].reshape(8, 8, 16)
    unswizzled = np.array([tile[row, np.arange(8) ^ row, :8].ravel() for row in range(8)])
    tensor = np.pad(problem.arrays["tensor"].reshape(6, -1)[:, :128], [(1, 1), (0, 64)])
    np.testing.assert_array_equal(unswizzled, tensor[:, column // 2 :][:, :64])


def test_a_padded_box_starts_at_a_multiple_of_128():
    problem = in_nibbles(Problem("u8", [128, 6], [64, 8], [0, 0], 128), "b4x16_p64", "{64, 0}")
    with pytest.raises(RunError, match="must be a multiple of 128"):
        result_of("ptx", with_a_map(*problem.load()), problem.launch())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"box": [64, 8]}, "128 elements in the rows of its box"),
        ({"dims": [192, 6]}, "a multiple of that"),
        ({"strides": [144]}, "multiples of 32 bytes"),
        ({"swizzle": 64}, "swizzle of 0 or 128"),
        ({"dtype": "b4x16", "dims": [255, 6]}, "an even number"),
        ({"dtype": "b4x16", "box": [16, 8]}, "multiples of 16 bytes"),
    ],
)
def test_what_the_driver_refuses_is_refused(changes, message):
    with pytest.raises(LaunchError, match=message):
        encode_tensor_map(PADDED | changes, 0)
