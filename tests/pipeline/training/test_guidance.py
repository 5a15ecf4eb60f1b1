"""Guided alignment, and training with rounded weights."""

import dataclasses
import random

import numpy as np
import pytest
import torch

from mtgraph.contract.errors import MtgraphError, Stopped
from mtgraph.pipeline.corpus.alignment import carried, format_links, symmetrized, words
from mtgraph.pipeline.folders.directory import open_model
from mtgraph.pipeline.io import cores
from mtgraph.pipeline.io.task_run import DirectoryRuns, TaskRun
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.parameters import ParameterLayout
from mtgraph.pipeline.training import tokens
from mtgraph.pipeline.training.objectives import Translation
from mtgraph.pipeline.training.progress import Progress
from mtgraph.pipeline.training.replica import Replica, Share, Update
from mtgraph.pipeline.training.tokens import TokenizedSide, tokenize
from mtgraph.pipeline.training.trainer import train
from mtgraph.pipeline.vocab.building import build_vocabulary
from mtgraph.pipeline.vocab.vocabulary import Vocabularies
from mtgraph.settings.groups import VocabularySettings
from mtgraph.settings.recipes import CorpusFacts, Given, Hardware, resolve
from support import toy
from support.commands import arrays
from support.models import plain_transformer
from support.stopping import StopAfter

# No two words of a side share a letter, so a piece's letters tell which word it is from.
LEXICON = {"abba": "zyz", "cdcdc": "xwwx", "effe": "vuv", "ghgh": "tßt", "ïiï": "rqqr"}
NOISES = ["noise-upper", "noise-title", "noise-typos", "noise-punct", "noise-inline"]


def resolved(options):
    return resolve(Given(options), CorpusFacts(1000), Hardware("cpu", "float32"))


def shuffled_pairs(count, generator):
    for _ in range(count):
        source = generator.sample(list(LEXICON), generator.randint(2, 5))
        order = generator.sample(range(len(source)), len(source))
        pair = " ".join(source) + ".", " ".join(LEXICON[source[n]] for n in order) + "."
        links = {(n, place) for place, n in enumerate(order)} | {(len(order), len(order))}
        yield pair, format_links(links)


@pytest.fixture(scope="module")
def with_bytes(toy_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bytes")
    corpus = toy_data / "train.en", toy_data / "train.de"
    build_vocabulary(corpus, "en", "de", VocabularySettings(spm_vocab_size=1000), folder)
    return Vocabularies.in_folder(folder, "en", "de")


def test_workers_tokenize_as_one_process_does(with_bytes, tmp_path, monkeypatch):
    pairs, lines = zip(*shuffled_pairs(300, random.Random(1)), strict=True)
    # In one block, no pair fits.
    rows = [(*pair, str(n)) for n, pair in enumerate([*[("a " * 30, "b")] * 40, *pairs])]
    found = []
    for size in (1000, 40):
        monkeypatch.setattr(tokens, "ROWS_FOR_A_WORKER", size)
        monkeypatch.setattr(cores, "allotted_cores", lambda: 2)
        folder = tmp_path / str(size)
        corpus = tokenize(rows, with_bytes, 28, folder, (), iter(["0-0"] * 40 + list(lines)))
        found.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert found[0] == found[1]
    last = rows[int(corpus.loss_weights[-1])]
    assert [corpus.target.ids(len(corpus) - 1)] == with_bytes.target.encode([last[1]])


@pytest.mark.parametrize("noises", [[], *([name] for name in NOISES), NOISES])
def test_links_stay_right_under_noise_and_mixing(noises, with_bytes, tmp_path):
    pairs, lines = zip(*shuffled_pairs(300, random.Random(1)), strict=True)
    # Some are too long, and their links must be left out with them.
    corpus = tokenize(pairs[:200], with_bytes, 28, tmp_path, pairs[200:], iter(lines))
    assert all(corpus.too_long)
    assert corpus.mixed_in
    settings = resolved(dict.fromkeys(noises, 0.6))[1]
    sentences = np.random.default_rng(1).permutation(len(corpus.target))
    source, target, links = Translation().packer(corpus, with_bytes, settings)(
        sentences, Progress()
    )
    numbers = [
        {letter: n for n, word in enumerate(side) for letter in word.casefold()} | {".": -1}
        for side in (LEXICON, LEXICON.values())
    ]
    right = wrong = 0
    for n in range(len(sentences)):
        cut = [with_bytes.source.spellings(side.ids(n)[:-1]) for side in (source, target)]
        *found, ends = np.reshape(links.ids(n), (-1, 2)).tolist()
        assert ends == [len(side) for side in cut]
        for i, j in found:
            texts = cut[0][i].strip().casefold(), cut[1][j].strip().casefold()
            if all(texts):
                own = [side.get(text[0]) for side, text in zip(numbers, texts, strict=True)]
                is_right = texts[0] == texts[1] if own[1] is None else own[0] == own[1]
                right, wrong = right + is_right, wrong + (not is_right)
        unlinked = set(range(len(cut[1]))) - {j for _, j in found}
        assert not any(cut[1][j].strip() for j in unlinked)
    # A typo can put a word's letter where it passes for that of the word beside it.
    assert wrong <= (0.002 * right if "noise-typos" in noises else 0)
    assert right > 1000


def test_links_follow_any_cut_into_pieces():
    generator = random.Random(2)
    for pair, _ in shuffled_pairs(200, generator):
        old = [words(side) for side in pair]
        links = {(generator.randrange(len(old[0])), j) for j in range(len(old[1]))}
        pieces = [[], []]
        for side, own in zip(old, pieces, strict=True):
            for number, word in enumerate(side):
                cuts = [0, *(n for n in range(1, len(word)) if generator.random() < 0.4), None]
                own += [(number, word[cuts[n] : cuts[n + 1]]) for n in range(len(cuts) - 1)]
        assert carried(links, old, [[text for _, text in side] for side in pieces]) == {
            (a, b)
            for a, (i, _) in enumerate(pieces[0])
            for b, (j, _) in enumerate(pieces[1])
            if (i, j) in links
        }


def test_the_two_directions_are_joined():
    forward, reverse = {(0, 0), (1, 1), (4, 4), (0, 3)}, {(0, 0), (1, 1), (1, 2), (4, 5)}
    assert symmetrized({(0, 0), (0, 5)}, {(0, 0)}) == {(0, 0)}
    assert symmetrized(forward, reverse) == {(0, 0), (1, 1), (1, 2), (0, 3), (4, 4)}


@pytest.mark.parametrize("count", [1, 3])
def test_alignments_of_another_corpus_are_refused(count, with_bytes, tmp_path):
    with pytest.raises(MtgraphError, match="another number of lines"):
        tokenize([("a", "b")] * 2, with_bytes, 9, tmp_path, (), iter(["0-0"] * count))


@pytest.fixture(scope="module")
def backwards_links(tmp_path_factory):
    """In two chunks. No model would find these by itself: each word links to the last one."""
    sizes = [len(source.split()) for source, _ in toy.pairs(1500)]
    lines = [format_links({(size - 1, j) for j in range(size)}) + "\n" for size in sizes]
    paths = tuple(tmp_path_factory.mktemp("links") / name for name in "12")
    for number, path in enumerate(paths):
        path.write_text("".join(lines[number::2]))
    return paths


def test_the_last_layers_first_head_learns_the_links(make_job, backwards_links):
    options = toy.TINY | {"dec-depth": 2, "after": "150u", "valid-freq": 150, "save-freq": 150}
    train(job := make_job(options, alignments=backwards_links, alignment_weight=1.0))
    stored = open_model(job.output, job.languages)
    model, vocabulary = (
        plain_transformer(stored.weights),
        stored.vocabularies.source,
    )
    hits = []
    for pair in toy.pairs(30, seed=5):
        ids = vocabulary.encode(pair)
        source, target = (Packed.from_lists([side], model.device) for side in ids)
        memory = model.encode(source)
        asking = model.decode_and_ask(target, memory, source)[1]
        chosen = model.alignment((asking, target), (memory, source))[0].argmax(dim=1)
        last_word = len(vocabulary.encode([pair[0].rpartition(" ")[0]])[0]) - 1
        hits.append(last_word <= chosen[0] < len(ids[0]) - 1)
    assert np.mean(hits) > 0.8


def test_a_guided_and_rounded_training_resumes_exactly(make_job, backwards_links, models, tmp_path):
    options = toy.TINY | dict.fromkeys(NOISES, 0.3) | {"after": "10u"}
    changes = {"alignments": backwards_links, "alignment_weight": 0.1, "quantized": True}
    train(job := make_job(options, pretrained=models["joint"], **changes))
    first, second = (
        dataclasses.replace(job, output=folder / "artifacts", scratch=folder / "scratch")
        for folder in (tmp_path / "runs/0", tmp_path / "runs/1")
    )
    with pytest.raises(Stopped):
        train(first, TaskRun(stop=StopAfter(7)))
    train(second, TaskRun(DirectoryRuns(tmp_path, 1)))
    name = "model.npz.optimizer.npz"
    assert "Resuming from run 0" in (second.output / "train.log").read_text()
    assert arrays(second.output / name) == arrays(job.output / name)


def test_a_quantized_update_has_the_gradient_of_the_exported_weights(models):
    weights = open_model(models["joint"], ("en", "de")).weights
    layout = ParameterLayout(weights.architecture, weights.vocabulary_sizes)
    side, settings = TokenizedSide.from_lists([[5, 6, 7, 0], [8, 0]]), resolved({})[1]

    def gradient(row, quantized):
        replica = Replica(layout, settings, row, Share(), quantized=quantized)
        return replica.backward(Update(0, 0.0, side, side)).row

    row = layout.join(weights.arrays)
    found = gradient(row, True)
    assert torch.equal(row, layout.join(weights.arrays))
    assert torch.allclose(
        found, gradient(layout.join(weights.quantized().arrays), False), atol=1e-4
    )
    assert not torch.allclose(found, gradient(row, False), atol=1e-4)
