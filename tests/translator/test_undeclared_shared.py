"""Shared memory that is addressed from 0 with no declaration, beside the state of our own barriers."""

import numpy as np
import pytest

from tests.executors import launch_of, result_of
from tests.kernels import kernel, module_of
from tests.translator.targets.spirv.device import skip_without_device
from translator import Options
from translator.pipeline import translate

PEEK = ".func (.reg .b32 %got) peek(.reg .b32 %at) { ld.shared.b32 %got, [%at]; }"
#: Each thread stores its number plus 100, and reads its neighbour's in four ways. The barrier counts the threads.
FROM_ZERO = """
    mov.u32 %r0, %tid.x; mul.wide.u32 %d1, %r0, 4; add.u32 %r1, %r0, 100; st.shared.b32 [%d1], %r1;
    setp.ne.u32 %p0, %r1, 0; bar.red.popc.u32 %r2, 0, %p0;
    xor.b64 %d2, %d1, 4; cvt.u32.u64 %r3, %d2; call (%r4), peek, (%r3);
    cvta.shared.u64 %d2, %d2; ld.b32 %r5, [%d2];
    cvta.to.shared.u64 %d2, %d2; ld.shared.b32 %r6, [%d2];
    ld.shared.b32 %r7, [0]; mad.lo.u32 %r7, %r7, 1000, %r2;
    ld.param.u64 %d0, [out]; mad.wide.u32 %d0, %r0, 16, %d0; st.global.v4.u32 [%d0], {%r4, %r5, %r6, %r7};
"""


@pytest.mark.parametrize(("on", "arch"), [("ptx", "gfx1100"), *(("gfx", x) for x in ("gfx1100", "gfx942", "spirv"))])
def test_it_holds_what_the_kernel_stores(on, arch):
    if arch == "spirv":
        skip_without_device()
    launch = launch_of(np.zeros((64, 4), np.uint32), threads=64, dynamic_shared=256)
    rows = result_of(on, kernel(FROM_ZERO, before=PEEK), launch, arch=arch)
    assert rows.tolist() == [[*[100 + (thread ^ 1)] * 3, 100_064] for thread in range(64)]


def test_a_kernel_that_declares_its_own_keeps_the_function_as_it_is():
    other = ".entry other() { .reg .b32 %x; .shared .b32 own; mov.u32 %x, own; call (%x), peek, (%x); }"
    text = translate(module_of(kernel(FROM_ZERO, before=PEEK + other)), ["k", "other"], Options()).lowered.text
    functions = [function for function in text.split("define ") if "@peek" in function.partition("\n")[0]]
    assert sorted("@ptx.dynamic.shared" in function for function in functions) == [False, True]
