import numpy as np
import pytest

from tests.kernels import kernel, module_of
from translator import Launch, run, translate


@pytest.mark.parametrize(("expected", "differing"), [(7, []), (8, ["data"])])
def test_a_run_names_the_buffers_that_are_not_as_expected(expected, differing):
    storing = translate(module_of(kernel("ld.param.u64 %d0, [out]; st.global.u32 [%d0], 7;")))
    description = {"grid": [1], "block": [1], "args": [{"buffer": "data"}], "expect": {"data": {"array": "wanted"}}}
    launch = Launch(description | {"kernel": "k"}, {"data": np.zeros(1, "u4"), "wanted": np.full(1, expected, "u4")})
    assert [mismatch.buffer for mismatch in run(storing, launch).mismatches] == differing
