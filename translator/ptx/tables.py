"""Makes a parser from a grammar and its saved tables: making those takes half as long as starting Textual.

`tables.json.gz` is made by `pytest --update-snapshots`. It is JSON, where lark's own cache would be a pickle. Tables of
another grammar or another version of lark are made anew, and kept in the cache.
"""

import gzip
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef

from translator import cache

SHIPPED = Path(__file__).with_name("tables.json.gz")
STARTS = ["module", "signature", "scope", "values"]


def parser_for(grammar: str, transformer: lark.Transformer[lark.Token, Any]) -> lark.Lark:
    question = json.dumps([lark.__version__, grammar, STARTS]).encode()
    for text in _saved_tables(question):
        with suppress(ValueError, LookupError, TypeError):  # They are not there, or are not tables.
            saved = json.loads(text, object_pairs_hook=_with_number_keys)
            if (saved["lark"], saved["grammar"]) == (lark.__version__, grammar):
                options = {"parser": "lalr", "lexer": "contextual", "start": STARTS, "transformer": transformer}
                saved["data"]["options"] = options
                return lark.Lark.load(saved)
    parser = lark.Lark(grammar, parser="lalr", start=STARTS, transformer=transformer)
    cache.store(question, tables_of(parser))
    return parser


def tables_of(parser: lark.Lark) -> bytes:
    data, memo = parser.memo_serialize([TerminalDef, Rule])
    saved = {"lark": lark.__version__, "grammar": parser.source_grammar, "data": data | {"options": None}, "memo": memo}
    return json.dumps(saved).encode()


def _saved_tables(question: bytes) -> Iterator[bytes]:
    yield gzip.decompress(SHIPPED.read_bytes())
    yield cache.load(question) or b""


def _with_number_keys(pairs: list[tuple[str, Any]]) -> dict[str | int, Any]:
    """JSON has made strings of the numbers of states, tokens and rules."""
    return {int(key) if key.isdigit() else key: value for key, value in pairs}
