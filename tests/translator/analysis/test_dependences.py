import pytest

from tests.kernels import kernel, module_of
from translator.analysis.dependences import find_dependences

LOAD, STORE = "ld.shared.u32 %r1, [0];", "st.shared.u32 [0], 1;"


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        (STORE, LOAD, True),
        (LOAD, STORE, True),
        (STORE, STORE, True),
        (LOAD, "bar.sync 0;", True),
        (LOAD, "st.u32 [%d0], 1;", True),
        (LOAD, "add.u32 %r2, %r1, 1;", True),
        (LOAD, "ld.shared.u32 %r2, [0];", False),
        (LOAD, "st.global.u32 [%d0], 1;", False),
    ],
)
def test_an_instruction_waits_for_its_values_and_for_what_may_use_its_memory(first, second, waits):
    (function,) = module_of(kernel(f"{first} {second}")).reachable_from("k")
    assert find_dependences(function.instructions)[1] == ({0} if waits else set())
