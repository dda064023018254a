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
    found = checked(examples, search(examples, config), checker)
    failing = [at for at, own in enumerate(found) if any(each.faults for each in own)]
    if not (config.check and failing) or (config.search == "edit" and not config.rounds):
        return found
    again = [features.insisting(examples[at], config) for at in failing]
    second = [
        [dataclasses.replace(each, text=_apart(each.text, example)) for each in own]
        for example, own in zip(again, search(again, _wider(config)), strict=True)
    ]
    for at, example, own in zip(failing, again, checked(again, second, checker), strict=True):
        if config.search == "sample":
            # A sample that passed stays what it was.
            pairs = zip(found[at], own, strict=True)
            found[at] = [min(pair, key=lambda each: _merit(each, example)) for pair in pairs]
        else:
            texts = {each.text for each in found[at]}
            both = [*found[at], *(each for each in own if each.text not in texts)]
            ranked = sorted(both, key=lambda each: _merit(each, example))
            found[at] = ranked[: config.texts_per_row]
    return found


def _wider(config: Decode) -> Decode:
    if config.search in ("sample", "edit"):
        return config
    size = max(config.wider_beam, config.beam_size if config.search == "beam" else 1)
    return config.model_copy(update={"search": "beam", "beam_size": size, "n_best": size})


def _apart(text: str, example: Encoded) -> str:
    values = [value for _, value in example.quotes]
    return set_apart(text, [value for value in values if value in text])


def _merit(candidate: Candidate, example: Encoded) -> tuple[int, int]:
    """Lower is better. What is guaranteed comes before what the checker believes."""
    promised = {field for field, _ in example.quotes}
    return len(promised.intersection(candidate.missing or ())), candidate.faults
