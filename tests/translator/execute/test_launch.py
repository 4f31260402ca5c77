import numpy as np
import pytest

from tests.executors import EXECUTORS
from tests.kernels import kernel, module_of
from translator import InputError, Launch, run, translate

BODY = """ld.param.u64 %d0, [s+8]; ld.param.f32 %f0, [s]; ld.const.f32 %f1, [factors+4];
ld.global.f32 %f2, [%d0]; fma.rn.f32 %f2, %f0, %f1, %f2; st.global.f32 [%d0], %f2;"""
KERNEL = kernel(BODY, ".const .f32 factors[2];", ".param .align 8 .b8 s[16]")
LAUNCH = {
    "grid": [1],
    "block": [1],
    "arrays": {
        "out": {"dtype": "f32", "shape": [3]},
        "some": {"dtype": "f32", "shape": [2], "random": [1, 2], "seed": 0},
    },
    "variables": {"factors": "some"},
    "args": [{"struct": 16, "fields": {"0": {"f32": 2}, "8": {"buffer": "out", "offset": 4}}}],
}


@pytest.mark.parametrize("on", EXECUTORS)
def test_a_launch_needs_no_data_file(on):
    """The second number of NumPy's legacy generator, for the seed 0, is 0.71518937."""
    result = run(translate(module_of(KERNEL)), Launch(LAUNCH, {}), on=on)
    assert result.buffers["out"].tolist() == [0, 2 * np.float32(1.71518937), 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variables": {"factors": "out"}}, "has only 8 bytes"),
        ({"variables": {"other": "out"}}, "is no .global or .const variable"),
        ({"arrays": {"out": {"dtype": "f32", "shape": [2**40]}}}, "larger than the limit"),
        ({"arrays": {"out": {"dtype": "f32", "shape": [-1]}}}, "none negative"),
        ({"args": [{"struct": 16, "fields": {"14": {"f32": 2}}}]}, "byte 14 is not inside"),
    ],
)
def test_what_is_wrong_is_named(change, message):
    with pytest.raises(InputError, match=message):
        run(translate(module_of(KERNEL)), Launch(LAUNCH | change, {}))
