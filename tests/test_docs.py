from docs import make_coverage
from translator.ptx.opcodes import table_of_forms


def test_the_coverage_page_is_current_and_lists_every_instruction():
    page = make_coverage.PAGE.read_text(encoding="utf-8")
    assert page == make_coverage.page()
    assert [name for name in table_of_forms() if f"`{name}`" not in page and f"`{name}." not in page] == []
