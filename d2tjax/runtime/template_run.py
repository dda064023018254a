"""A run of the recipe `template`. It has no weights."""

from collections.abc import Sequence

from d2tjax.config import parts
from d2tjax.config.schema import Config
from d2tjax.data.example import Example
from d2tjax.runtime.candidates import Candidate
from d2tjax.runtime.run import Generation, Run
from d2tjax.symbolic.template import describe


class TemplateRun(Run):
    def decode(
        self,
        examples: Sequence[Example],
        config: Config,
        trace: bool = False,
        findings: bool = False,
    ) -> list[Generation]:
        template, missing = config.model.decoder, {v.casefold() for v in config.data.missing}
        assert isinstance(template, parts.Template)
        texts = (describe(each.source, template.players, missing) for each in examples)
        return [
            Generation(example.id, [Candidate.plain(text)])
            for example, text in zip(examples, texts, strict=True)
        ]
