from d2tjax.data.example import Example, Record, Source
from d2tjax.data.variations import make_variations


def example(**cells):
    return Example(Source(tuple(Record(*cell) for cell in cells.items())), ("text",))


def test_variations_are_new_mixtures_that_keep_the_shared_fields():
    given = [example(name=f"N{i}", **{("food", "area")[i % 2]: f"v{i}"}) for i in range(20)]
    made = make_variations(given, seed=0)
    keys = [each.source.key for each in given + made]
    assert len(set(keys)) == len(keys)
    cells = {record for each in given for record in each.source.records}
    assert all(set(each.source.records) <= cells and not each.references for each in made)
    shapes = {tuple(sorted(r.field for r in each.source.records)) for each in made}
    assert shapes == {("name",), ("food", "name"), ("area", "name"), ("area", "food", "name")}
    assert made == make_variations(given, seed=0)


def test_running_texts_and_unlike_tables_give_none():
    assert not make_variations([example(en=f"sentence {i}") for i in range(20)], seed=0)
    assert not make_variations([example(a="1", b="2"), example(c="3", d="4")], seed=0)
