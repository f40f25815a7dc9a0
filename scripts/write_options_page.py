"""Rewrite the key tables of docs/options.md from the schema: python scripts/write_options_page.py"""

from pathlib import Path

from atdsr.options.reference import with_current_tables

if __name__ == "__main__":
    page = Path(__file__).parents[1] / "docs" / "options.md"
    page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
