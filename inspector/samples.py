"""The kernels that come with the product."""

from pathlib import Path

from inspector.files import bundled

_FIRST = "gemm"


def sample_files() -> list[Path]:
    return sorted(bundled("sample_ptx").glob("*.ptx"), key=lambda path: (path.stem != _FIRST, path.stem))


def describe_sample(path: Path) -> str:
    """The first line of its source."""
    source = path.with_suffix(".cu") if path.with_suffix(".cu").exists() else path
    return source.read_text(encoding="utf-8").partition("\n")[0].removeprefix("// ")
