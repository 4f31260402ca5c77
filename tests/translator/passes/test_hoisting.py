import pytest

from tests.kernels import TILE, ldmatrix, mma, mma_kernel, module_of
from translator import translate


@pytest.mark.parametrize(("special", "leaves"), [("%laneid", True), ("%clock", False)])
def test_only_what_cannot_change_leaves_the_loop(special, leaves):
    address = f"again: mov.u32 %n0, {special}; and.b32 %row, %n0, 992;"
    latch = "sub.u32 %rounds, %rounds, 1; setp.ne.u32 %more, %rounds, 0; @%more bra again;"
    text = mma_kernel(TILE, address, ldmatrix("a0", 4), mma("c0", "a0", "b0"), latch)
    listing = translate(module_of(text), "k").listing("ssa")
    assert (listing.index(special) < listing.index("\nagain:")) == leaves
