"""Time pycocoevalcap's BLEU, ROUGE-L and CIDEr, with its tokeniser: TEXTS."""

import json
import sys
import time
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

outputs, references, _ = json.loads(Path(sys.argv[1]).read_text())
started = time.perf_counter()
pair = [
    PTBTokenizer().tokenize(
        {at: [{"caption": text} for text in own] for at, own in enumerate(groups)}
    )
    for groups in (references, [[text] for text in outputs])
]
_, rouge, cider = (metric.compute_score(*pair)[0] for metric in (Bleu(), Rouge(), Cider()))
print(json.dumps({"value": time.perf_counter() - started, "rouge_l": 100 * rouge, "cider": cider}))
