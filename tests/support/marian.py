"""Run real Marian, and compare translations."""

import importlib.util
import sys
from pathlib import Path

import pytest

from support import toy
from support.commands import command

needs_marian = pytest.mark.skipif(
    not importlib.util.find_spec("pymarian"), reason="the `marian` extra is not installed"
)

SOURCES = [source for source, _ in toy.pairs(200, seed=11)]


def marian(action, *words, **options):
    program = Path(sys.executable).with_name("pymarian")
    return command(program, action, "--cpu-threads", 1, "--workspace", 100, *words, **options)


def marian_translations(config, *words, lines=SOURCES):
    text = "".join(f"{line}\n" for line in lines)
    return marian("decode", "-c", config, "--mini-batch", 1, *words, input=text).stdout.splitlines()


def agreement(first, second):
    equal = [a == b for a, b in zip(first, second, strict=True)]
    return sum(equal) / len(equal)
