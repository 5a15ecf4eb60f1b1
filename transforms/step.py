"""The end of every kind's chain: from a described step to a task definition."""

from taskgraph.transforms import task
from taskgraph.transforms.base import TransformSequence

from mtgraph.transforms import command, definition, digest, outputs, settings

transforms = TransformSequence()
for _module in (settings, outputs, digest, command, task, definition):
    transforms.add(_module.transforms)
