"""Search as usual, check each text, and search harder for only the rows that fail."""

import dataclasses
from collections.abc import Callable, Sequence

from d2tjax.config.schema import Decode
from d2tjax.data.features import Encoded, Features
from d2tjax.data.starts import set_apart
from d2tjax.runtime.candidates import Candidate
from d2tjax.runtime.checker import Checker

Search = Callable[[Sequence[Encoded], Decode], list[list[Candidate]]]


def checked(
    examples: Sequence[Encoded], found: Sequence[list[Candidate]], checker: Checker
) -> list[list[Candidate]]:
    pairs = [(e.source, each) for e, own in zip(examples, found, strict=True) for each in own]
    findings = iter(
        checker([s for s, _ in pairs], [c.text for _, c in pairs], [c.ids for _, c in pairs])
    )
    return [[dataclasses.replace(c, **next(findings)._asdict()) for c in own] for own in found]


def search_faithfully(
    search: Search,
    examples: Sequence[Encoded],
    config: Decode,
    features: Features,
    checker: Checker,
) -> list[list[Candidate]]:
    count, is_beam = config.texts_per_row, config.search == "beam"
    if not config.check or (config.search == "edit" and not config.rounds):
        return checked(examples, search(examples, config), checker)
    first = search(examples, _as_beam(config, config.beam_size) if is_beam else config)
    found = checked(examples, [own[:count] for own in first], checker)

    def failing() -> list[int]:
        return [at for at, own in enumerate(found) if any(each.faults for each in own)]

    def offer(rows: list[int], others: list[list[Candidate]]) -> None:
        for at, own in zip(
            rows, checked([examples[at] for at in rows], others, checker), strict=True
        ):
            found[at] = _best(found[at], own, examples[at], config, features)

    # The rest of a beam has been paid for already.
    if rows := [at for at in failing() if first[at][count:]]:
        offer(rows, [first[at][count:] for at in rows])
    if rows := failing():
        again = [features.insisting(examples[at], config) for at in rows]
        wider = _as_beam(config, max(config.wider_beam, 2 * config.beam_size * is_beam))
        second = search(again, config if config.search in ("sample", "edit") else wider)
        offer(
            rows,
            [[_apart(c, e, features) for c in own] for e, own in zip(again, second, strict=True)],
        )
    return found


def _as_beam(config: Decode, size: int) -> Decode:
    return config.model_copy(update={"search": "beam", "beam_size": size, "n_best": size})


def _apart(candidate: Candidate, example: Encoded, features: Features) -> Candidate:
    """A subword may have run into a value."""
    values = [record.value for record in features.quoted(example) if record.value in candidate.text]
    return dataclasses.replace(candidate, text=set_apart(candidate.text, values))


def _best(
    old: list[Candidate], new: list[Candidate], example: Encoded, config: Decode, features: Features
) -> list[Candidate]:
    promised = {record.field for record in features.quoted(example)}

    def faults(candidate: Candidate) -> tuple[int, int]:
        """What is guaranteed comes before what the checker believes."""
        return len(promised.intersection(candidate.missing or ())), candidate.faults

    if config.search == "sample":
        # A sample that passed stays what it was.
        return [min(pair, key=faults) for pair in zip(old, new, strict=True)]
    texts = {each.text for each in old}
    return sorted([*old, *(each for each in new if each.text not in texts)], key=faults)[: len(old)]
