import gzip
import json
import os
import pickle
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing

import pytest
from lark import Lark

from translator import cache
from translator.ptx.parser import grammar_text
from translator.ptx.tables import SHIPPED, STARTS, tables_of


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


@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: x[:9] + bytes(99) + x[108:]], ids=["cut", "hole"]
)
def test_damage_costs_a_compile_and_then_heals(folder, damage):
    cache.store(b"question", reply := os.urandom(100_000))
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    (folder / "mine").write_text("the user's")
    assert cache.load(b"question") is None
    cache.store(b"question", reply)
    assert (cache.load(b"question"), (folder / "mine").exists()) == (reply, True)


def test_two_instances_share_it():
    script = """
from translator import cache
for number in range(60):
    question, reply = b"%d" % (number % 7), bytes([number % 7]) * 99_999
    assert cache.load(question) in (None, reply)
    cache.store(question, reply)
"""
    instances = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [instance.wait(120) for instance in instances] == [0, 0]
    assert cache.load(b"3") == b"\3" * 99_999


def test_the_tables_that_we_ship_are_those_of_the_grammar(request):
    grammar = grammar_text(quickly=True)
    if request.config.getoption("--update-snapshots"):
        SHIPPED.write_bytes(gzip.compress(tables_of(Lark(grammar, parser="lalr", start=STARTS)), mtime=0))
    assert json.loads(gzip.decompress(SHIPPED.read_bytes()))["grammar"] == grammar, "run with --update-snapshots"


def test_the_tables_of_another_lark_are_kept_and_no_pickle_is_loaded(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "sprung"),)

    def parsed(preparation=""):
        script = "from translator.ptx.parser import parse_outline; print(parse_outline('.version 8.0 .target sm_80'))"
        other_lark = "import lark; lark.__version__ = '0'; "
        return subprocess.check_output([sys.executable, "-c", other_lark + preparation + script])

    first = parsed()
    assert parsed("import lark.lark; lark.lark.load_grammar = None; ") == first
    for answer in (pickle.dumps(Trap()), zlib.compress(pickle.dumps(Trap()))):
        with closing(sqlite3.connect(folder / "answers.sqlite")) as database, database:
            assert database.execute("UPDATE answers SET answer = ?", [answer]).rowcount == 1
        assert parsed() == first
    assert [path.name for path in folder.iterdir()] == ["answers.sqlite"]
