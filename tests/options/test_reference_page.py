from pathlib import Path

from atdsr.options.reference import with_current_tables

PAGE = (Path(__file__).parents[2] / "docs" / "options.md").read_text(encoding="utf-8")


def test_the_page_is_current():
    assert with_current_tables(PAGE) == PAGE, "run: python scripts/write_options_page.py"


def test_every_key_is_explained():
    keys = PAGE.partition("## The authors' types")[0]
    assert [line for line in keys.splitlines() if line.startswith("| `") and line.endswith("|  |")] == []
