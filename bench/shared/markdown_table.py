"""A Markdown table, from a function for each column."""

from collections.abc import Callable

from bench.shared.results import Record

Columns = dict[str, Callable[[Record], object]]

NOTHING = "-"


def table(columns: Columns, records: list[Record]) -> str:
    rows = [list(columns), ["---"] * len(columns)]
    rows += [[str(cell(record)).replace("|", r"\|") for cell in columns.values()] for record in records]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
