"""The default vocabulary keeps text, and a model reads the characters that it has learnt.

The sample sentences are model-written.
"""

import pytest
import sentencepiece
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mtgraph.pipeline.decoding.passages import Reader
from mtgraph.pipeline.io.corpus import pair_files, write_pairs
from mtgraph.pipeline.vocab import building
from mtgraph.pipeline.vocab.building import build_vocabulary
from mtgraph.pipeline.vocab.editing import renumber, with_tokens
from mtgraph.pipeline.vocab.spelling import Speller, visible
from mtgraph.pipeline.vocab.vocabulary import Vocabularies, Vocabulary
from mtgraph.settings.groups import VocabularySettings
from support import toy

PAIRS = [
    ('The girl\'s "box" holds 10³ m² - or 1/2 of 2^4.', "Die „Kiste“ hält 10³\u00a0m² – à 1½ ’s."),
    ("A café: fine, five fish?", "安娜，你要ﬁ吗？ ①  ▁ ▅ \u200c"),
]
AWKWARD = " \t\u00a0\u3000\u2581\u2585\ufdd1\ufdd2\ufdd3\ufeff\ufffd\u0301\0\rae²½，猫"
lines = st.text() | st.text(AWKWARD) | st.sampled_from(["<unk>", "</s>", "<0x41>", " ⁇ "])


def built(folder, pairs=PAIRS, languages=("en", "de"), **options):
    write_pairs(corpus := pair_files(folder, *languages), pairs)
    build_vocabulary(corpus, *languages, VocabularySettings(**options), folder)
    return Vocabularies.in_folder(folder, *languages)


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return built(tmp_path_factory.mktemp("default")).source


@pytest.fixture(scope="module")
def folding(tmp_path_factory):
    """As models had it before the default changed."""
    return built(tmp_path_factory.mktemp("folding"), spm_norm_rule="nmt_nfkc").source


@settings(max_examples=1000)
@given(lines)
@example("  10³  1½，？\u00a0▁ ")
def test_the_default_vocabulary_gives_back_every_line(default, line):
    assert default.decode(default.encode([line])[0]) == line


def test_sentencepiece_alone_gives_the_lines_back_too(default):
    processor = sentencepiece.SentencePieceProcessor(model_file=str(default.path))
    assert processor.decode(processor.encode(AWKWARD)) == AWKWARD


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("sample", [1, 9])
def test_a_vocabulary_too_small_for_bytes_gives_back_its_whole_corpus(tmp_path, split, sample):
    small = built(tmp_path, spm_vocab_size=99, spm_vocab_split=split, spm_sample_size=sample)
    assert not small.source.partial_bytes
    for side, texts in zip((small.source, small.target), zip(*PAIRS, strict=True), strict=True):
        assert tuple(map(side.decode, side.encode(texts))) == texts


def test_bytes_that_complete_no_character_are_never_written(default):
    word, (*_, first, second, third, _) = default.encode(["fish", "€"])
    assert default.decode([*word[:-1], third, first, first, second, third, first]) == "fish€"


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("The girl’s “box”", 'The girl\'s "box"'),
        ("„box“ – fine", '"box" - fine'),
        ("ﬁve\u00a0 ｆish，？", "five fish,?"),
        ("cafe\u0301", "café"),
        ("10³ m²", "10³ m²"),
        ("2⁴ or 1½", "2^4 or 1 1/2"),
        ("fi\u00adsh fi\u200bve\u2060 \u202abox\u202c", "fish five box"),
        ("猫 ñ", "猫 ñ"),
    ],
)
def test_what_the_source_language_never_had_is_read_as_its_plain_twin(default, typed, read):
    assert Speller(default, "en").spell(typed) == read


def test_the_other_direction_keeps_its_own_marks(default):
    assert Speller(default, "de").spell("„Kiste“ – 1½\u00a0m²") == "„Kiste“ – 1½\u00a0m²"
    # Its text has these marks only in their wide form.
    assert Speller(default, "de").spell("安娜,你要吗?") == "安娜，你要吗？"


def test_a_folding_vocabulary_reads_plain_text_as_it_always_has(folding):
    for line in ("The  girl's ﬁsh\u00a0holds 10³ m².", "A cafe\u0301, 猫 ñ！"):
        assert folding.encode([Speller(folding, "en").spell(line)]) == folding.encode([line])
    # It has a piece for the opening mark, which closes a quotation in German.
    assert Speller(folding, "en").spell("The “box” — fine") == 'The "box" - fine'


def test_a_forced_token_keeps_its_characters(default):
    grown = with_tokens(Vocabularies(default, default), ["｟x｠"]).source
    assert Speller(grown, "en").spell("ｆish ｟x｠") == "fish ｟x｠"


@pytest.mark.parametrize("text", ["می\u200cروم", "क्\u200dष", "ไป\u200bทะเล", "👩\u200d🚀 ❤\ufe0f"])
def test_invisible_characters_stay_where_they_mean_something(text):
    assert visible(f"\u200e{text}\u00ad") == text


def test_a_vocabulary_learns_the_words_that_only_open_sentences(tmp_path):
    pairs = [("The cat sees Anna.", "Die Katze sieht Anna."), ("Anna sees me.", "Anna sieht mich.")]
    vocabularies = built(tmp_path, [*pairs * 20, ("Rain falls.", "Regen fällt.")])
    assert vocabularies.source.openers == {"en": {"The"}, "de": {"Die"}}
    reader = Reader(vocabularies, ("en", "de"), "sentences")
    assert len(reader.passage("Anna sees the cat The cat sees me.", None, 99, "").sentences) == 2


@pytest.mark.parametrize("divisor", [1, 5])
def test_word_counts_give_as_good_a_vocabulary_as_the_lines_do(tmp_path, monkeypatch, divisor):
    pairs = [*toy.pairs(3000), *PAIRS]
    text = [side for pair in pairs for side in pair]
    of_lines = built(tmp_path / "lines", pairs, spm_vocab_size=1000).source
    monkeypatch.setattr(building, "_FEWEST_COUNTED_LINES", 1)
    size = sum(map(len, text))
    monkeypatch.setattr(building, "_MOST_SORTED_CHARACTERS", size // divisor + 1)
    rows = [row.split("\t") for row in building._condensed(text, may_thin=True)]
    repeated = sum((len(words) + 1) * int(count) for words, count in rows)
    assert repeated == pytest.approx(size / divisor, rel=0.05)
    of_counts = built(tmp_path / "counts", pairs, spm_vocab_size=1000).source
    assert of_counts.content != of_lines.content
    assert list(map(of_counts.decode, (ids[:-1] for ids in of_counts.encode(text)))) == text
    tokens = [sum(map(len, each.encode(text))) for each in (of_counts, of_lines)]
    assert tokens[0] == pytest.approx(tokens[1], rel=0.01)


def test_counted_words_with_sentencepieces_own_character_are_learnt_too(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "_FEWEST_COUNTED_LINES", 1)
    pairs = [*toy.pairs(300), *[("zq\u2585jx", "zq\u2585jx")] * 50]
    assert "q" in "".join(built(tmp_path / "counts", pairs, spm_vocab_size=1000).source.pieces)


def test_our_fields_keep_their_numbers_and_their_places(default):
    """Stored vocabularies have them so, and a model's id depends on these bytes."""
    words = [*default.pieces, ">>deu<<"]
    content = renumber(default.content, default.path, words, language="deu")
    assert content.startswith(b"\xc2\x0c\x0a" + "▁>>deu<<".encode())
    stored = Vocabulary(default.path, content + b'\xca\x0c\x0a{"en":"a"}\xd2\x0c\x0c{"en":"A B"}')
    assert stored.prefix_ids == [len(default)]
    assert (stored.alphabets, stored.openers) == ({"en": "a"}, {"en": {"A", "B"}})
    grown = with_tokens(Vocabularies(stored, stored), ["<b>"]).source
    assert grown.content == stored.content + b"\x0a\x0c\x0a\x03<b>\x15\0\0\0\0\x18\x04"
