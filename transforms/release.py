"""Give the `release` kind its part of the config."""

from pathlib import PurePosixPath

from taskgraph.transforms.base import TransformConfig, TransformSequence

from mtgraph.graph.parameters import training_config
from mtgraph.transforms import Tasks, Transformed
from mtgraph.transforms.files import mount

transforms = TransformSequence()


@transforms.add
def apply_release_settings(config: TransformConfig, tasks: Tasks) -> Transformed:
    training = training_config(config.params)
    for task in tasks:
        section = training.data["release"]
        level = section.get("optimization-level", 1)
        task["step"]["options"] = {"optimization-level": level}
        if level and training.experiment.get("student-model", "shallow") == "shallow":
            task["attributes"]["extra"] = "ctranslate2"
        if "inference-options" in section:
            mount(task, "inference-options", section["inference-options"])
        for location in section.get("files", []):
            mount(task, f"files/{PurePosixPath(location).name}", location)
        yield task
