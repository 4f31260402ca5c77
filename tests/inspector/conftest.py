from typing import NamedTuple

import pytest

from inspector.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def saved(tmp_path):
    def save(text, name="k.ptx"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save
