import polib
import pytest

from mtgraph.pipeline.data.catalogs import catalog_pairs, folder_catalogs, package_catalogs
from mtgraph.pipeline.data.importing import import_pairs
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.spec.catalogs import DEMO_PACKAGES
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.settings import VocabularySettings
from mtgraph.pipeline.vocab.building import build_vocabulary
from mtgraph.pipeline.vocab.vocabulary import Vocabulary
from support import toy

NAMES = ("a.en", "a.de")
CATALOG = """msgid ""
msgstr ""
"Language: fr\\n"
"Content-Type: text/plain; charset=UTF-8\\n"

msgid "Open"
msgstr "Ouvrir la fenêtre"

#. Default: "Save the file"
msgid "label_save"
msgstr "Enregistrer\\nle fichier"

msgid "label_without_english"
msgstr "Sans anglais"

#, fuzzy
msgid "Guess"
msgstr "Deviné"

msgid "Untranslated"
msgstr ""

msgid "one file"
msgid_plural "files"
msgstr[0] "un fichier"
msgstr[1] "des fichiers"

#~ msgid "Old"
#~ msgstr "Vieux"
"""
CATALOG_PAIRS = [
    ("Open", "Ouvrir la fenêtre"),
    ("Save the file", "Enregistrer le fichier"),
    ("one file", "un fichier"),
    ("files", "des fichiers"),
]


def test_blank_and_damaged_pairs_are_dropped_and_the_rest_stay_aligned(caplog):
    statistics = Statistics()
    raw = [("a", "x"), ("", "y"), ("b\udce4", "z"), ("c\td", "w")]
    assert list(import_pairs(raw, NAMES, statistics)) == [("a", "x"), ("c d", "w")]
    assert statistics.dropped == {"blank": 1, "invalid-utf8": 1}
    assert "a.en, line 3" in caplog.text


def test_a_legacy_encoding_is_an_error_not_a_silent_loss():
    raw = [("plain", "ohne"), *[("bigger", "gr\udcf6\udcdfer")] * 5]
    with pytest.raises(MtgraphError, match=r"a\.de, line 2: not UTF-8.*iconv"):
        list(import_pairs(raw, NAMES, Statistics()))


def test_a_small_corpus_gets_a_smaller_vocabulary(tmp_path, caplog):
    corpus = toy.write_corpus(tmp_path / "ten", 10)
    build_vocabulary(corpus, "en", "de", VocabularySettings(spm_vocab_size=32_000), tmp_path)
    vocabulary = Vocabulary(tmp_path / "vocab.spm")
    assert f"supports {len(vocabulary)} pieces, not 32,000" in caplog.text
    assert vocabulary.decode(vocabulary.encode(["cat 猫"])[0]) == "cat 猫"


def test_a_vocabulary_too_small_for_the_alphabet_is_explained(tmp_path):
    corpus = toy.write_corpus(tmp_path / "ten", 10)
    with pytest.raises(MtgraphError, match="spm-vocab-size is 5"):
        build_vocabulary(corpus, "en", "de", VocabularySettings(spm_vocab_size=5), tmp_path)


@pytest.mark.parametrize("name", ["fr/LC_MESSAGES/app.po", "po/fr_FR.po", "messages.po"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_catalog_entries_become_pairs(tmp_path, name, encoding):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(CATALOG, encoding=encoding, newline="\r\n")
    assert list(catalog_pairs(folder_catalogs(tmp_path), "en", "fr", "app")) == CATALOG_PAIRS


def test_compiled_catalogs_and_other_directions(tmp_path):
    polib.pofile(CATALOG).save_as_mofile(str(tmp_path / "fr.mo"))
    (tmp_path / "de.po").write_text('msgid "Open"\nmsgstr "Öffnen"\n', encoding="utf-8")
    files = folder_catalogs(tmp_path)
    assert ("Ouvrir la fenêtre", "Open") in list(catalog_pairs(files, "fr", "en", "app"))
    assert list(catalog_pairs(files, "de", "fr", "app")) == [("Öffnen", "Ouvrir la fenêtre")]
    with pytest.raises(MtgraphError, match=r"no \.po or \.mo catalog for the language ja"):
        list(catalog_pairs(files, "en", "ja", "app"))


def test_a_catalogs_content_outranks_its_path_and_its_charset(tmp_path, caplog):
    (tmp_path / "de").mkdir()
    for name, old, new in (
        ("fr.po", "UTF-8", "ISO-8859-1"),
        ("de/fr_FR.po", "Open", "Other"),
        ("de/fr.po", "Language: fr", "Language: de"),
    ):
        (tmp_path / name).write_text(CATALOG.replace(old, new), encoding="utf-8")
    pairs = list(catalog_pairs(folder_catalogs(tmp_path), "en", "fr", "app"))
    assert pairs == [("Other", "Ouvrir la fenêtre"), *CATALOG_PAIRS[1:], *CATALOG_PAIRS]
    assert "passing over de/fr.po" in caplog.text


@pytest.mark.parametrize("name", ["fr.po", "fr.mo"])
def test_a_broken_catalog_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"nonsense\n")
    with pytest.raises(MtgraphError, match=f"app: {name} is not a readable"):
        list(catalog_pairs(folder_catalogs(tmp_path), "en", "fr", "app"))


def test_a_package_gives_its_catalogs_only_in_the_version_asked_for():
    files = package_catalogs("django", DEMO_PACKAGES["django"])
    assert ("Monday", "lundi") in list(catalog_pairs(files, "en", "fr", "django"))
    with pytest.raises(MtgraphError, match=r"made for django 1\.0"):
        package_catalogs("django", "1.0")
