"""A stack that LLVM cannot bound gets what HIP would give it."""

import re

import numpy as np
import pytest

from tests.executors import executed, launch_of, result_of, verified
from tests.kernels import kernel
from translator.errors import LaunchError, RunError

DEEP = """.func (.reg .b32 %sum) down(.reg .b32 %n) { .reg .pred %more; .reg .b32 %less;
mov.u32 %sum, 0; setp.ne.u32 %more, %n, 0; sub.u32 %less, %n, 1; @%more call (%sum), down, (%less);
mad.lo.u32 %sum, %sum, %sum, %n; ret; }"""
TEXT = kernel(
    "ld.param.u64 %d0, [out]; ld.param.u32 %r0, [depth]; call (%r1), down, (%r0); st.global.u32 [%d0], %r1;",
    DEEP,
    ".param .u64 out, .param .u32 depth",
)


def launch(depth, **stack):
    return launch_of(np.zeros(1, np.uint32), depth, **stack)


def test_an_overflow_says_what_limit_the_launch_needs():
    with pytest.raises(RunError, match="the 1024 bytes that HIP gives") as caught:
        executed("gfx", TEXT, launch(100))
    needed = int(re.search(r'"stack": (\d+)', caught.value.message)[1])
    assert result_of("gfx", TEXT, launch(100, stack=needed)) == result_of("ptx", TEXT, launch(100, stack=needed))
    with pytest.raises(RunError, match=f"needs {needed}"):
        executed("gfx", TEXT, launch(100, stack=needed - 16))


def test_verify_tells_the_limit_even_if_the_reference_overflows_too():
    result = verified(TEXT, launch(400))
    assert result.outcome == "inconclusive" and "hipLimitStackSize" in result.notes[0]


def test_another_fault_is_told_as_it_is():
    with pytest.raises(RunError, match="byte 4 of buffer data"):
        executed("gfx", TEXT.replace("[%d0]", "[%d0+4]"), launch(3))


@pytest.mark.parametrize("stack", [-1, 2**20, "1024"])
def test_a_wrong_limit_is_refused(stack):
    with pytest.raises(LaunchError, match="stack"):
        launch(1, stack=stack)
