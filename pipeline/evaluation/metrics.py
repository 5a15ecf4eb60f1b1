"""Corpus scores from sacreBLEU: cased, on detokenized text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

# Scripts without spaces. sacreBLEU's Japanese and Korean tokenizers need MeCab; characters do not.
_TOKENIZERS = {"zh": "zh", "zho": "zh", "cmn": "zh", "yue": "zh"} | dict.fromkeys(
    ("ja", "jpn", "th", "tha", "km", "khm", "lo", "lao", "my", "mya"), "char"
)


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    signatures: dict[str, str]


def score(translations: Sequence[str], references: Sequence[str], language: str) -> Scores:
    tokenizer = _TOKENIZERS.get(re.split("[-_]", language.lower())[0], "13a")
    bleu, chrf = BLEU(tokenize=tokenizer, force=True), CHRF()
    return Scores(
        bleu.corpus_score(translations, [references]).score,
        chrf.corpus_score(translations, [references]).score,
        {"bleu": str(bleu.get_signature()), "chrf": str(chrf.get_signature())},
    )
