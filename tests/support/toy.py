"""A toy language pair that a tiny model learns in seconds: each word has one translation."""

import random

import yaml

_ENGLISH = "cat dog bird fish horse sees likes finds hears red green small old near with"
_GERMAN = "Katze Hund Vogel Fisch Pferd sieht mag findet hört rot grün klein alt bei mit"
SOURCE_WORDS, TARGET_WORDS = _ENGLISH.split(), _GERMAN.split()

TINY = {
    "enc-depth": 1,
    "dec-depth": 1,
    "dim-emb": 32,
    "transformer-heads": 2,
    "mini-batch-words": 200,
    "learn-rate": 0.01,
    "lr-warmup": 20,
    "precision": "float32",
    "after": "20u",
    "valid-freq": 10,
    "save-freq": 5,
    "disp-freq": 5,
}
LEARNED = TINY | {"after": "300u", "valid-freq": 100, "save-freq": 100, "transformer-dropout": 0.0}


def pairs(count, seed=0):
    generator = random.Random(seed)
    for _ in range(count):
        words = [generator.randrange(len(SOURCE_WORDS)) for _ in range(generator.randint(3, 7))]
        yield tuple(" ".join(side[n] for n in words) for side in (SOURCE_WORDS, TARGET_WORDS))


def write_corpus(prefix, count, seed=0):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    paths = tuple(prefix.with_name(f"{prefix.name}.{language}") for language in ("en", "de"))
    for path, lines in zip(paths, zip(*pairs(count, seed), strict=True), strict=True):
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return paths


def write_config(folder, experiment=None, teacher=TINY, name="config.yml", **sections):
    """A config on toy data, which is written beside it unless it is there already."""
    for seed, (stem, count) in enumerate((("train", 1500), ("dev", 40), ("test", 30))):
        if not (folder / f"{stem}.en").exists():
            write_corpus(folder / stem, count, seed)
    config = {
        "experiment": {"src": "en", "trg": "de", "spm-vocab-size": 100, **(experiment or {})},
        "datasets": {
            "train": ["file_train.[LANG]"],
            "devtest": ["file_dev.[LANG]"],
            "test": ["file_test.[LANG]"],
        },
        "training": {"teacher": dict(teacher)},
        **sections,
    }
    (folder / name).write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return folder / name


def pretrained(urls, mode, kind="train-teacher", **entry):
    urls = [str(url) for url in (urls if isinstance(urls, list) else [urls])]
    return {"pretrained-models": {kind: {"urls": urls, "mode": mode, **entry}}}
