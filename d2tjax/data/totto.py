"""ToTTo's layout (Parikh et al. 2020): a table, whose marked cells a sentence states."""

from collections.abc import Mapping
from typing import Any

from d2tjax.data.example import Record, Source

COLUMNS = {"table", "highlighted_cells", "table_page_title", "table_section_title"}


def parse(row: Mapping[str, Any]) -> tuple[Source, list[str]]:
    """The marked cells and the titles are the records, and the rest of the table is context."""

    def of_cell(cell: Mapping[str, Any]) -> Record:
        return Record("header" if cell["is_header"] else "cell", cell["value"])

    def of_title(name: str) -> Record:
        return Record(name, row.get(f"table_{name}") or "")

    table = row["table"]
    marked = [of_cell(table[int(line)][int(place)]) for line, place in row["highlighted_cells"]]
    source = Source(
        (*marked, of_title("page_title"), of_title("section_title")),
        context=(*(of_cell(cell) for line in table for cell in line), of_title("section_text")),
    )
    return source, [each["final_sentence"] for each in row.get("sentence_annotations", ())]
