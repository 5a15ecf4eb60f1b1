"""Which parts of the graph a config asks for."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mtgraph.config.document import peek
from mtgraph.config.paths import EVALUATION_STAGES
from mtgraph.config.tools import ESTIMATION, SAMPLER, SELECTION, TOOL_SECTIONS, EstimationPlan
from mtgraph.contract.errors import UsageError, suggest
from mtgraph.settings.foreign import FOREIGN
from mtgraph.settings.groups import DistillationSettings, FirefoxSettings
from mtgraph.settings.selection import COMMITTEE_STRATEGIES
from mtgraph.steps import STEPS

TEACHER, BACKWARDS, STUDENT = "train-teacher", "train-backwards", "train-student"
# Each training kind, and the name of its model under `training` and `decoding`.
MODEL_NAMES = {TEACHER: "teacher", BACKWARDS: "backwards", STUDENT: "student"}
FINETUNE, BUNDLE = "finetune-student", "bundle"
# The section that asks for a Firefox bundle, and the fine-tuning's name under `training`.
FIREFOX, FINETUNED = "firefox", "finetuned-student"
# The value of `publish` that adds the sampled corpus to the models.
WITH_CORPORA = "with-corpora"
SWEEP = "sweep"
_BORROWERS = (SAMPLER, SELECTION)


@dataclass(frozen=True)
class Plan:
    """A kind's `when` names these properties."""

    config: Mapping[str, Any]

    def holds(self, name: str) -> bool:
        """`has-SECTION` holds where the config has a step's section of that name."""
        if name in (f"has-{step.section}" for step in STEPS.values()):
            return peek(self.config, *name.removeprefix("has-").split(".")) is not None
        try:
            return bool(operator.attrgetter(name.replace("-", "_"))(self))
        except AttributeError:
            known = (k.replace("_", "-") for k, v in vars(Plan).items() if isinstance(v, property))
            raise UsageError(f"`when` cannot be {name}. {suggest(name, known)}") from None

    @property
    def estimation(self) -> EstimationPlan:
        return EstimationPlan(self.config.get(ESTIMATION, {}))

    def mode(self, kind: str) -> str | None:
        return self.config["experiment"].get("pretrained-models", {}).get(kind, {}).get("mode")

    def is_foreign(self, kind: str) -> bool:
        return peek(self.config, "experiment", "pretrained-models", kind, "type") == FOREIGN

    def is_prepared(self, name: str) -> bool:
        return name in self.config.get("prepared", {})

    def lists(self, role: str) -> bool:
        return bool(self.config["datasets"].get(role))

    def trains(self, kind: str) -> bool:
        return getattr(self, f"has_{MODEL_NAMES[kind]}") and self.mode(kind) != "use"

    def _is_named(self, kind: str) -> bool:
        stage = self.config.get("target-stage", "")
        return bool(self.mode(kind)) or EVALUATION_STAGES.get(stage, stage) == kind

    @property
    def has_parallel(self) -> bool:
        return self.lists("train") or self.is_prepared("parallel")

    @property
    def has_devtest(self) -> bool:
        return self.lists("devtest")

    @property
    def builds_vocabulary(self) -> bool:
        return self.has_parallel and not self.imports_vocabulary

    @property
    def imports_vocabulary(self) -> bool:
        return self.is_prepared("vocabulary")

    @property
    def has_student(self) -> bool:
        return "student-model" in self.config["experiment"] or bool(self.mode(STUDENT))

    @property
    def trains_student(self) -> bool:
        return self.trains(STUDENT)

    @property
    def distils(self) -> bool:
        return self.trains_student and not self.is_prepared("distillation")

    @property
    def distils_corpus(self) -> bool:
        return self.distils and self.has_parallel

    @property
    def distils_mono(self) -> bool:
        return self.distils and self.lists("mono-src")

    @property
    def drops_worst(self) -> float:
        """The share of the teachers' translations that is dropped."""
        settings = DistillationSettings.from_options(self.config.get("distillation", {}))
        return settings.drop_worst if self.distils else 0

    @property
    def mixes_references(self) -> bool:
        """A student sees the human translations only if its `mixed-share` asks for them."""
        return bool(peek(self.config, "training", "student", "mixed-share"))

    @property
    def has_teacher(self) -> bool:
        if self.distils or self._is_named(TEACHER) or any(map(self.lends_teachers, _BORROWERS)):
            return True
        has_tools = any(name in self.config for name in TOOL_SECTIONS)
        has_data = self.has_parallel or self.is_prepared("preprocessed")
        return not self.has_student and (has_data or not has_tools)

    @property
    def has_own_teacher(self) -> bool:
        return self.has_teacher and not self.is_foreign(TEACHER)

    @property
    def has_own_backwards(self) -> bool:
        return self.has_backwards and not self.is_foreign(BACKWARDS)

    def lends_teachers(self, section: str) -> bool:
        """Whether the section works with this graph's teachers, for want of models of its own."""
        given = self.config.get(section)
        if given is None or given.get("models"):
            return False
        asks_models = section != SELECTION or given.get("strategy") in COMMITTEE_STRATEGIES
        return asks_models or bool(given.get("prefill"))

    @property
    def has_ensemble(self) -> bool:
        return self.has_teacher and self.config["experiment"].get("teacher-ensemble", 1) > 1

    @property
    def has_backtranslations(self) -> bool:
        return self.backtranslates or self.is_prepared("backtranslations")

    @property
    def backtranslates(self) -> bool:
        wanted = self.trains(TEACHER) and self.lists("mono-trg")
        allowed = self.config["experiment"].get("back-translate", True)
        return wanted and allowed and not self.is_prepared("backtranslations")

    @property
    def pretrains(self) -> bool:
        return "pretraining" in self.config and self.trains(TEACHER)

    @property
    def has_backwards(self) -> bool:
        if self.backtranslates or self.drops_worst or self._is_named(BACKWARDS):
            return True
        # Settings alone do not bring back what a prepared corpus or a finished student pruned.
        pruned = self.is_prepared("backtranslations") or not self.has_teacher
        return MODEL_NAMES[BACKWARDS] in self.config.get("training", {}) and not pruned

    @property
    def samples(self) -> bool:
        fresh = not self.is_prepared("preprocessed") and not self.is_prepared("parallel")
        return "sampling" in self.config and self.trains(TEACHER) and self.has_parallel and fresh

    @property
    def has_stored_sample(self) -> bool:
        return self.is_prepared("preprocessed") and self.trains(TEACHER)

    @property
    def final_model(self) -> str:
        return STUDENT if self.has_student else TEACHER

    def shortlists(self, kind: str) -> bool:
        return kind == self.final_model and ("shortlist" in self.config or self.bundles)

    @property
    def shortlists_distilled(self) -> bool:
        return self.shortlists(STUDENT) and self.trains_student

    @property
    def shortlists_references(self) -> bool:
        return self.shortlists(self.final_model) and not self.trains_student

    @property
    def bundles(self) -> bool:
        return FIREFOX in self.config

    @property
    def finetunes(self) -> bool:
        return self.bundles and self.trains_student

    @property
    def aligns(self) -> float:
        """The weight of the alignments in the student's loss."""
        settings = FirefoxSettings.from_options(self.config.get(FIREFOX, {}))
        return settings.guided_alignment_weight if self.finetunes else 0

    @property
    def releases(self) -> bool:
        return "release" in self.config

    @property
    def sweeps(self) -> bool:
        return bool(self.config.get(SWEEP))

    def scores_parent(self, kind: str) -> bool:
        """A parent whose vocabulary is replaced is mostly one of other languages."""
        entry = self.config["experiment"].get("pretrained-models", {}).get(kind, {})
        is_tuned = entry.get("mode") in ("init", "continue")
        return is_tuned and entry.get("evaluate-parent", not entry.get("replace-vocab"))

    def needs_vocabulary(self, kind: str) -> bool:
        entry = self.config["experiment"].get("pretrained-models", {}).get(kind)
        return self.trains(kind) and (not entry or entry.get("replace-vocab", False))

    @property
    def has_comet(self) -> bool:
        return "comet-model" in self.config.get("evaluation", {})
