import numpy as np
import pytest

from tests.executors import launch_of, result_of, small_halves
from tests.kernels import mma, mma_kernel, module_of
from translator import translate

STEP = "sub.u32 %n0, %n0, 3;"


@pytest.mark.parametrize(("arm", "is_flattened"), [(STEP, True), (f"{STEP} red.global.add.u32 [%at+3072], 1;", False)])
def test_an_arm_runs_in_every_iteration_only_if_it_has_no_effect(arm, is_flattened):
    text = mma_kernel(
        "mov.u32 %n0, 0; again: add.u32 %n0, %n0, 1; setp.lt.u32 %more, %n0, 3; @%more bra multiply;",
        arm,
        "multiply:",
        mma("c0", "a0", "b0"),
        "sub.u32 %rounds, %rounds, 1; setp.ne.u32 %more, %rounds, 0; @%more bra again; mov.b32 %c7, %n0;",
    )
    launch = launch_of(np.append(small_halves(), np.zeros(64, np.float16)).view(np.uint32), 4)
    assert result_of("gfx", text, launch).tolist() == result_of("ptx", text, launch).tolist()
    assert ("selp" in translate(module_of(text), "k").listing("ssa")) == is_flattened
