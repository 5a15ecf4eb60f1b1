"""Find keys that are each valid, but cannot hold together."""

from collections.abc import Iterator, Mapping
from typing import Any

from mtgraph.config.plan import BACKWARDS, MODEL_NAMES, STUDENT, TEACHER, Plan
from mtgraph.config.problems import Problem
from mtgraph.pipeline.spec.architecture import check_width

_MOST_MEMBERS = 100


def contradictions(config: Mapping[str, Any]) -> Iterator[Problem]:
    experiment = config["experiment"]
    if experiment["src"].lower() == experiment["trg"].lower():
        yield Problem(("experiment", "trg"), "is the same as src. Give two languages")
    if "start-stage" in config and not config.get("previous-group-ids"):
        yield Problem(("start-stage",), "needs previous-group-ids to take tasks from")
    members = experiment.get("teacher-ensemble", 1)
    if members > _MOST_MEMBERS:
        yield Problem(("experiment", "teacher-ensemble"), f"is over {_MOST_MEMBERS}")
    for kind, entry in experiment.get("pretrained-models", {}).items():
        if problem := ensemble_problem(kind, len(entry["urls"]), members if kind == TEACHER else 1):
            yield problem
        keys = ("experiment", "pretrained-models", kind)
        if entry.get("type") == "opusmt" and entry["mode"] == "continue":
            yield Problem((*keys, "mode"), "an OPUS-MT model has no training state. Use init")
        if entry.get("type") != "opusmt" and "target-token" in entry:
            yield Problem((*keys, "target-token"), "needs `type: opusmt`")
    plan = Plan(config)
    if problem := next(_missing_data(plan), None):
        yield problem
    yield from _architectures(plan)


def ensemble_problem(kind: str, urls: int, members: int) -> Problem | None:
    if urls == members:
        return None
    wanted = f"teacher-ensemble is {members}" if kind == TEACHER else f"it needs {members}"
    return Problem(
        ("experiment", "pretrained-models", kind, "urls"),
        f"{urls} given, but {wanted}. Give one address or folder per ensemble member",
    )


def _missing_data(plan: Plan) -> Iterator[Problem]:
    if plan.has_parallel:
        return
    train = ("datasets", "train")
    lacks = "is empty" if "train" in plan.config["datasets"] else "this key is required"
    if plan.trains(TEACHER) or (plan.distils and not plan.distils_mono):
        yield Problem(train, f"{lacks}. List at least one dataset")
    if plan.trains(BACKWARDS):
        yield Problem(
            train,
            f"{lacks}: the backward model trains on it. List a dataset, give a pretrained "
            "backward model, or set distillation.drop-worst to 0",
        )
    if plan.trains_student and not plan.has_devtest:
        yield Problem(("datasets", "devtest"), "is required without train. List a dataset")
    if plan.trains_student and not plan.mode(STUDENT) and not plan.imports_vocabulary:
        yield Problem(
            train,
            f"{lacks}: the student's vocabulary is built from it. List a dataset, or give "
            "prepared.vocabulary",
        )


def _architectures(plan: Plan) -> Iterator[Problem]:
    experiment = plan.config["experiment"]
    for model, options in plan.config.get("training", {}).items():
        keys = ("training", model)
        if model == "student" and not plan.has_student:
            yield Problem(keys, "needs experiment.student-model, which adds distillation")
        for key in ("tied-embeddings-all", "tied-embeddings-src"):
            own_vocabulary = not plan.mode(f"train-{model}")
            if options.get(key) and experiment.get("spm-vocab-split") and own_vocabulary:
                message = "needs a joint vocabulary. Remove it, or spm-vocab-split"
                yield Problem((*keys, key), message)
        if "dim-emb" in options:
            try:
                check_width(options["dim-emb"], options.get("transformer-heads", 1))
            except ValueError as error:
                yield Problem((*keys, "dim-emb"), str(error))
        is_shallow = model == MODEL_NAMES[STUDENT] and experiment.get("student-model") == "shallow"
        if is_shallow and options.get("transformer-decoder-autoreg") == "rnn":
            yield Problem(
                (*keys, "transformer-decoder-autoreg"),
                "CTranslate2 has no such decoder. Use `student-model: tiny`, base or base-memory",
            )
