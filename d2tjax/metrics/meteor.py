"""METEOR 1.5 as the E2E challenge ran it: the original Java programs, from pycocoevalcap."""

import importlib.util
import shutil
import subprocess
from collections import defaultdict
from importlib import resources

from d2tjax.errors import D2TError
from d2tjax.metrics.base import Metric, References, Scores, Texts
from d2tjax.metrics.tokens import TREEBANK_PUNCTUATION


class Meteor(Metric):
    signature = "case:lc|tok:stanford-3.4.1|meteor:1.5|lang:en|norm:yes|as:e2e"

    def __init__(self, references: References) -> None:
        if not (importlib.util.find_spec("pycocoevalcap") and shutil.which("java")):
            raise D2TError("meteor needs Java on the PATH, and pip install 'd2tjax[meteor]'")
        from pycocoevalcap.meteor.meteor import Meteor

        self._java = Meteor()
        self._references = _tokenise(references)

    def scores(self, outputs: Texts) -> Scores:
        try:
            return {
                "meteor": 100 * self._java.compute_score(self._references, _tokenise(outputs))[0]
            }
        except (OSError, ValueError) as error:
            # It gives up with its lock held, and would wait for that lock when it is deleted.
            self._java.lock.release()
            raise D2TError("meteor: its Java program stopped; it needs 2 GB of memory") from error


def _tokenise(texts: Texts) -> dict[int, list[str]]:
    """pycocoevalcap's wrapper writes into its package, and breaks on a carriage return."""
    jar = resources.files("pycocoevalcap.tokenizer") / "stanford-corenlp-3.4.1.jar"
    program = "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"
    done = subprocess.run(
        ["java", "-Dfile.encoding=UTF-8", "-cp", str(jar), *program],
        input="".join(" ".join(text.split()) + "\n" for text in texts.texts),
        capture_output=True,
        encoding="utf-8",
    )
    lines = done.stdout.split("\n")
    if done.returncode or len(lines) < len(texts.texts):
        raise D2TError(f"meteor: its Java tokeniser failed: {done.stderr.strip()[-200:]}")
    by_input = defaultdict(list)
    for number, line in zip(texts.inputs.tolist(), lines, strict=False):
        words = (word for word in line.split() if word not in TREEBANK_PUNCTUATION)
        # Three bars would end a field of METEOR's protocol.
        by_input[number].append(" ".join(words).replace("|||", ""))
    return by_input
