"""ToTTo's layout (Parikh et al. 2020): a table, whose marked cells a sentence states."""

from collections.abc import Mapping
from typing import Any

from d2tjax.data.cells import filled, references
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.layouts.lines import expecting
from d2tjax.data.tables import Row

COLUMNS = {"table", "highlighted_cells", "table_page_title", "table_section_title"}


def example(row: Row, targets: bool) -> Example:
    """The marked cells and the titles are the records, and the rest of the table is context."""
    cells, place = row

    def of_cell(cell: Mapping[str, Any]) -> Record:
        return Record("header" if cell["is_header"] else "cell", cell["value"])

    def of_title(name: str) -> Record:
        return Record(name, cells.get(f"table_{name}") or "")

    with expecting("a ToTTo example", place):
        table = cells["table"]
        marked = [of_cell(table[int(line)][int(at)]) for line, at in cells["highlighted_cells"]]
        context = [*(of_cell(cell) for line in table for cell in line), of_title("section_text")]
        texts = [each["final_sentence"] for each in cells.get("sentence_annotations", ())]
    records = filled([*marked, of_title("page_title"), of_title("section_title")], place)
    return Example(
        Source(records, context=filled(context, place)),
        references(texts, "sentence_annotations", place) if targets else (),
    )
