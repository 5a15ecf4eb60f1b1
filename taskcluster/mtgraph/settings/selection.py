"""How sentences are chosen for translators, and what a round writes."""

from dataclasses import dataclass

from mtgraph.contract.values import boolean, choice, integer, number, share
from mtgraph.settings.groups import Settings, setting

FORMAT = 1

SELECTION_XLIFF = "selection.xlf"
SELECTION_TSV = "selection.tsv"
ROUND = "round.json"
SELECTION_FILES = (SELECTION_XLIFF, SELECTION_TSV, ROUND)

COVERAGE, RANDOM = "coverage", "random"
DISAGREEMENT, SCORE_VARIANCE = COMMITTEE_STRATEGIES = ("disagreement", "score-variance")
SMALLEST_COMMITTEE = 2


@dataclass(frozen=True, kw_only=True)
class SelectionSettings(Settings):
    words: int = setting(integer(1), 2000)
    """The budget, in source words."""
    strategy: str = setting(choice(COVERAGE, *COMMITTEE_STRATEGIES, RANDOM), COVERAGE)
    """What makes a sentence worth translating. `disagreement` and `score-variance` need a
    committee."""
    coverage: float = setting(number(0, 1), 0.5)
    """With a committee, how much it counts that a sentence brings words which training lacks."""
    near_duplicates: float = setting(share, 0.85)
    """The similarity from which two sentences count as one."""
    prefill: bool = setting(boolean, False)
    """Adds a machine translation to each sentence, marked for review."""
    beam_size: int = setting(integer(1), 1)
    """The beam for the committee's translations."""
    seed: int = setting(integer(0), 1)
    """For the strategy `random`."""
