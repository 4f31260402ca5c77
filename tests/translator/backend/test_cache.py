import os
import subprocess
import sys

import pytest

from translator.backend import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PTX_INSPECT_CACHE", str(tmp_path))
    return tmp_path


def test_it_is_bounded_and_keeps_the_newest(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2**21)
    for number, size in enumerate([40_000] * 60 + [1_000_000]):
        cache.store(b"%d" % number, reply := os.urandom(size))
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) <= 2**21
    assert (cache.load(b"0"), cache.load(b"60")) == (None, reply)


@pytest.mark.parametrize("pattern", ["*.val", "cache.db"])
@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: x[:9] + bytes(99) + x[108:]], ids=["cut", "hole"]
)
def test_damage_costs_a_compile_and_then_heals(folder, pattern, damage):
    cache.store(b"question", reply := os.urandom(100_000))
    (path,) = folder.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    (folder / "mine").write_text("the user's")
    assert cache.load(b"question") is None
    cache.store(b"question", reply)
    assert (cache.load(b"question"), (folder / "mine").exists()) == (reply, True)


def test_two_instances_share_it():
    script = """
from translator.backend import cache
for number in range(60):
    question, reply = b"%d" % (number % 7), bytes([number % 7]) * 99_999
    assert cache.load(question) in (None, reply)
    cache.store(question, reply)
"""
    instances = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [instance.wait(120) for instance in instances] == [0, 0]
    assert cache.load(b"3") == b"\3" * 99_999


def test_damaged_tables_of_the_grammar_are_made_again(folder):
    script = "from translator.ptx.parser import parse_outline; print(parse_outline('.version 8.0 .target sm_80'))"
    first = subprocess.check_output([sys.executable, "-c", script])
    whole = (tables := folder / "grammar-tables-quick").read_bytes()
    tables.write_bytes(whole[: len(whole) // 2])
    assert subprocess.check_output([sys.executable, "-c", script]) == first
    assert tables.stat().st_size > len(whole) // 2
