import pytest

from inspector.cli import main
from tests.kernels import HEADER, kernel
from translator import GapError, InputError, Options, emit, load, translate

TWO = f"{HEADER}.global .u32 unused; .entry one() {{ ret; }} .entry two() {{ ret; }}".encode()


@pytest.mark.parametrize("stage", ["ir", "obj"])
def test_it_gives_what_the_command_writes(stage, tmp_path):
    (file := tmp_path / "k.ptx").write_bytes(TWO)
    assert main(["emit", str(file), "--as", stage, "-o", str(tmp_path / "out")]) == 0
    module = load(file)
    code = emit([translate(module, name) for name in module.kernels], stage)
    assert code == (tmp_path / "out").read_bytes()
    assert all(name in code for name in (b"one", b"two", b"unused"))


def test_kernels_of_one_file_that_was_loaded_twice_go_together():
    text = f"{HEADER}.func helper() {{ ret; }} .entry one() {{ call helper; }} .entry two() {{ call helper; }}".encode()
    module = load(text)
    assert emit([translate(text, "one"), translate(text, "two")], "ir") == emit(
        [translate(module, "one"), translate(module, "two")], "ir"
    )


def test_kernels_that_cannot_be_one_piece_of_code_are_refused():
    one = translate(TWO, "one")
    with pytest.raises(InputError, match="different options"):
        emit([one, translate(TWO, "two", Options(arch="gfx1201"))], "ir")
    with pytest.raises(InputError, match="given twice"):
        emit([one, one], "ir")
    broken = translate(kernel("frobnicate.b32 %r1, %r2;").encode())
    with pytest.raises(GapError, match="frobnicate"):
        emit([one, broken], "obj")
    assert b"gap: frobnicate" in emit([one, broken], "ir", allow_gaps=True)
