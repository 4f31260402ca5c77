"""The shapes of `ldmatrix` and `stmatrix` that move bytes, or elements that are smaller."""

import numpy as np
import pytest

from tests.executors import EXECUTORS, launch_of, result_of, verified
from tests.kernels import HEADER, plan_of

WORDS = "{%r0, %r1, %r2, %r3}"
LOADS = [
    f"ldmatrix.sync.aligned.{form} {WORDS}, [%row];"
    for form in (
        "m16n16.x2.trans.shared.b8",
        "m16n16.x2.trans.shared.b8x16.b6x16_p32",
        "m16n16.x2.trans.shared.b8x16.b4x16_p64",
        "m8n16.x4.shared.b8x16.b6x16_p32",
        "m8n16.x4.shared.b8x16.b4x16_p64",
    )
]
ROWS = np.random.default_rng(0).integers(0, 256, (32, 16), np.uint8)


def kernel_of(*steps, fill=f"st.shared.v4.b32 [%row], {WORDS};"):
    """Each lane's row of `data` goes to shared memory. After each step its words go to the next 32 rows."""
    return "\n".join(
        [
            f"{HEADER}.entry k(.param .u64 data) {{ .reg .b32 %r<4>, %c<4>, %row, %t; .reg .b64 %at;",
            ".shared .align 16 .b8 tile[512]; ld.param.u64 %at, [data]; mov.u32 %t, %tid.x; mov.u32 %row, tile;",
            f"mad.wide.u32 %at, %t, 16, %at; mad.lo.u32 %row, %t, 16, %row; ld.global.v4.b32 {WORDS}, [%at];",
            f"{fill} bar.sync 0;",
            *(f"{step} st.global.v4.b32 [%at+{512 * number}], {WORDS};" for number, step in enumerate(steps, 1)),
            "}",
        ]
    )


def launch_for(steps):
    return launch_of(np.concatenate([ROWS] * (steps + 1)))


def elements(bits):
    numbers = [int.from_bytes(row.tobytes(), "little") for row in ROWS]
    return np.array([[number >> bits * column & (1 << bits) - 1 for column in range(16)] for number in numbers])


@pytest.mark.parametrize("on", EXECUTORS)
def test_loads_give_the_a_of_an_mma_of_bytes(on):
    """In that A, word w of lane 4 g + t has row g + 8 (w % 2), from column 4 t + 16 (w / 2) on."""
    found = result_of(on, kernel_of(*LOADS), launch_for(len(LOADS))).reshape(-1, 8, 4, 2, 2, 4)[1:]
    matrices = found.transpose(0, 4, 1, 3, 2, 5).reshape(-1, 16, 32)
    transposed = [elements(bits).T for bits in (8, 6, 4)]
    side_by_side = [np.hstack(np.split(elements(bits), 2)) for bits in (6, 4)]
    np.testing.assert_array_equal(matrices, transposed + side_by_side)


@pytest.mark.parametrize("on", EXECUTORS)
def test_a_store_transposes_an_accumulator_of_bytes(on):
    """Byte b of lane 4 g + t has row g + 8 (b / 2) and column 2 t + b % 2. Only two matrices are stored."""
    store = "stmatrix.sync.aligned.m16n8.x2.trans.shared.b8 [%row], {%r0, %r1};"
    found = result_of(on, kernel_of(f"{store} bar.sync 0; ld.shared.v4.b32 {WORDS}, [%row];"), launch_for(1))[32:]
    columns = ROWS.reshape(8, 4, 4, 2, 2).transpose(2, 1, 4, 3, 0).reshape(32, 16)
    np.testing.assert_array_equal(found, [*columns[:16], *ROWS[16:]])


@pytest.mark.parametrize("load", [LOADS[0], LOADS[4]])
def test_what_they_load_is_gathered_for_an_mma(load):
    mma = f"mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {WORDS}, {WORDS}, {{%t, %t}}, {{0, 0, 0, 0}};"
    text = kernel_of(f"{load} {mma}")
    assert "form-needs-moves" in [decision.reason for decision in plan_of(text).decisions if decision.matrix == "a"]
    assert verified(text, launch_for(1)).verdict == "agree"


@pytest.mark.parametrize(("load", "is_right"), [(LOADS[4], True), (LOADS[3], False)])
def test_the_padding_need_not_be_written(load, is_right):
    text = kernel_of(load, fill="st.shared.v2.b32 [%row], {%r0, %r1};")
    assert (verified(text, launch_for(1)).verdict == "agree") == is_right
