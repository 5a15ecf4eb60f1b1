"""Files as people, Windows and spreadsheets save them. The samples are model-written."""

import csv
import gzip
import io
import json
import unicodedata
from xml.sax.saxutils import escape

import polib
import pytest

from mtgraph import api
from mtgraph.config import load_config
from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.spec.errors import UsageError

PAIRS = [
    ("Good day, my friend.", "Grüß dich, mein Freund."),
    ('He said "stop" twice.', 'Er sagte zweimal "Halt".'),
    ("The café opens at 9; it closes at 5.", "Das Café öffnet um 9; es schließt um 5."),
    ('"Do not go there now."', '"Geh jetzt nicht dorthin."'),
    ("A & B cost 5 €, together.", "A & B kosten zusammen 5 €."),
]
EN, DE = ("".join(f"{line}\n" for line in side) for side in zip(*PAIRS, strict=True))


def sheet(rows, delimiter="\t", **dialect):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


def raw(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def xml(start, unit, end):
    units = "".join(unit.format(*map(escape, pair)) + "\n" for pair in PAIRS)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{start}\n{units}{end}\n'


CLEAN = {
    "tsv": raw([("en", "de"), *PAIRS]),
    "csv": sheet([("en", "de"), *PAIRS], ",", lineterminator="\n"),
    "jsonl": "".join(json.dumps({"en": a, "de": b}, ensure_ascii=False) + "\n" for a, b in PAIRS),
    "tmx": xml(
        "<tmx><body>",
        '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>',
        "</body></tmx>",
    ),
    "xliff": xml(
        '<xliff><file source-language="en" target-language="de"><body>',
        "<trans-unit><source>{}</source><target>{}</target></trans-unit>",
        "</body></file></xliff>",
    ),
}
CATALOG = (
    'msgid ""\nmsgstr "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"\n'
    + "".join(f'\nmsgid "{polib.escape(en)}"\nmsgstr "{polib.escape(de)}"\n' for en, de in PAIRS)
)
WAYS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.replace("\n", "\r\n").encode("utf-16-be"),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "doubled-cr": lambda text: text.replace("\n", "\r\r\n").encode(),
    "blank-rows": lambda text: ("\n" + text.replace("\n", "\n \n\n")).encode(),
    "trailing-tabs": lambda text: text.replace("\n", "\t\n").encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "end-of-file-mark": lambda text: (text + "\x1a").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_format_saved_every_way(reader, tmp_path, way):
    save = WAYS[way]
    for stated, text in CLEAN.items():
        assert reader.read(save(text), format=stated) == PAIRS, stated
        assert not reader.warnings
    assert reader.read(save(EN), save(DE)) == PAIRS
    assert reader.read(save(DE), languages="de") == DE.splitlines()
    if way != "blank-rows":
        assert reader.read(EN, save(DE)) == PAIRS and not reader.warnings
    if way != "gzip":
        (tmp_path / "DE.PO").write_bytes(save(CATALOG))
        assert reader.rows("import-gettext", "en de", catalogs=tmp_path) == PAIRS


@pytest.mark.parametrize(
    ("stated", "text"),
    [
        ("tsv", sheet(PAIRS)),
        ("tsv", sheet([("EN", "DE"), *PAIRS], quoting=csv.QUOTE_ALL)),
        ("tsv", sheet([("Source", "Target"), *PAIRS], ";")),
        ("tsv", raw([("My corpus",), (), *PAIRS])),
        ("tsv", raw([("Exported", "today"), ("English (US)", "Deutsch"), *PAIRS])),
        ("tsv", raw([("id", "Source text", "Target text"), *(("7", *pair) for pair in PAIRS)])),
        ("tsv", raw([("Target (de)", "Source (en)"), *(pair[::-1] for pair in PAIRS)])),
        ("tsv", raw([("en", "de"), *PAIRS[:2], ("en", "de"), *PAIRS[2:], ("", "", "")])),
        ("csv", sheet(PAIRS, ",")),
        ("csv", sheet(PAIRS, ";")),
        ("csv", sheet(PAIRS, "|")),
        ("csv", "sep=;\r\n" + sheet(PAIRS, ";")),
        ("csv", sheet([("My corpus", ""), ("", ""), ("text_en", "TEXT_DE"), *PAIRS], ",")),
        ("csv", sheet([(*pair, "") for pair in PAIRS], ",")),
        ("csv", sheet([(en.replace(" ", "\n", 1), de) for en, de in PAIRS], ",")),
        ("jsonl", "\n".join(json.dumps({"Translation": {"EN": a, "De": b}}) for a, b in PAIRS)),
        ("tmx", CLEAN["tmx"].replace('"en"', '"EN-US"').replace("tuv", "TUV")),
    ],
    ids=lambda value: value[:12],
)
def test_tables_as_spreadsheets_save_them(reader, stated, text):
    assert reader.read(text, format=stated) == PAIRS


def test_a_cell_may_hold_a_tab_or_a_line_break(reader):
    text = sheet([("a\tb", "c"), ("d", "e\nf"), ("g", "h"), ("i", "?")]).encode()
    rows = reader.read(text.replace(b"?", b"\xff"), format="tsv")
    assert rows == [("a b", "c"), ("d", "e f"), ("g", "h")]
    assert "line 5: not valid" in reader.warnings


def test_a_spreadsheets_first_quote_may_come_late(reader):
    assert reader.read(sheet([("a", "b")] * 6000 + PAIRS), format="tsv")[-5:] == PAIRS


def test_a_column_saved_on_its_own(reader):
    english, german = (sheet(zip(side.splitlines())) for side in (f"Source\n{EN}", f"German\n{DE}"))
    assert reader.read(english, german) == PAIRS
    assert reader.read(english, german, header=False, quoting=False)[2][0].startswith('"He said ""')


def test_one_language_of_a_table(reader):
    german = DE.splitlines()
    assert reader.read(CLEAN["csv"], languages="de", format="csv") == german
    assert reader.read(sheet(zip(["text", *german]), ","), languages="de", format="csv") == german
    assert "columns: [NUMBER]" in reader.refusal(raw(PAIRS), languages="de", format="tsv")
    assert reader.read(raw(PAIRS), languages="de", format="tsv", columns=2) == german


NUMBERED = [(str(number), *pair) for number, pair in enumerate(PAIRS)]
KEYED = "\n".join(json.dumps({"q": en, "a": {"b": de}}) for en, de in PAIRS)


@pytest.mark.parametrize(
    ("stated", "content", "message", "setting"),
    [
        ("tsv", raw(PAIRS).encode("cp1252"), "line 1: not UTF-8", {"encoding": "windows-1252"}),
        ("jsonl", CLEAN["jsonl"].encode("cp1252"), "line 1: not UTF-8", {"encoding": "cp1252"}),
        ("tmx", CLEAN["tmx"].encode("cp1252"), "unit 1: not UTF-8", {"encoding": "cp1252"}),
        ("tsv", sheet(PAIRS, ";"), "line 1: holds no tab", {"delimiter": ";"}),
        ("tsv", raw(NUMBERED), "line 1: has 3 fields", {"columns": "2,3"}),
        ("tsv", raw([("n", "Q", "A"), *NUMBERED]), "line 1: has 3 fields", {"columns": "q,a"}),
        ("tsv", raw([("en", "fr"), *PAIRS]), "line 1: seems to be a", {"columns": "en,fr"}),
        ("tsv", raw([("en", "fr"), *PAIRS]), "line 1: seems to be a", {"columns": "1,2"}),
        ("tsv", raw(("en", "de", *p) for p in PAIRS), "line 1: has 4 fields", {"columns": "3,4"}),
        ("tsv", raw([("de", "x"), *PAIRS]), "line 1: seems to be a", {"header": True}),
        ("jsonl", KEYED, "Its keys are: q, a.b", {"columns": "q,a.b"}),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_ambiguous_file_names_the_setting_that_settles_it(
    reader, stated, content, message, setting
):
    error = reader.refusal(content, format=stated)
    assert error.startswith("my-source, ") and message in error
    assert f"`{next(iter(setting))}: " in error
    assert reader.read(content, format=stated, **setting) == PAIRS and not reader.warnings


def test_a_doubtful_header_or_quote_is_kept_with_a_warning(reader):
    text = raw([("Satz", "Übersetzung"), *PAIRS])
    assert reader.read(text, format="tsv")[1:] == PAIRS
    assert "line 1: may be a header" in reader.warnings and "`header: true`" in reader.warnings
    assert reader.read(text, format="tsv", header=True) == PAIRS and not reader.warnings

    text = raw([("a", "b"), ('"c"', "d")])
    assert reader.read(text, format="tsv")[1] == ('"c"', "d")
    assert "line 2: has a field in quotes" in reader.warnings and "`quoting: " in reader.warnings
    assert reader.read(text, format="tsv", quoting=True)[1] == ("c", "d")


def test_a_stated_encoding_serves_each_side_and_yields_to_unicode(reader):
    french, japanese = "plain\n" * 300 + "été\n" * 3, "plain\n" * 300 + "夏の表\n" * 3
    saved = french.encode("cp1252"), japanese.encode("shift-jis")
    options = {"languages": "fr ja", "encoding": "windows-1252,Shift_JIS"}
    assert "my-source, line 301: not UTF-8" in reader.refusal(*saved, languages="fr ja")
    assert reader.read(*saved, **options)[-1] == ("été", "夏の表")
    assert reader.read(french, japanese.encode("utf-16"), **options)[-1] == ("été", "夏の表")


def test_a_catalog_in_its_own_charset_or_with_one_bad_byte(reader, tmp_path):
    path = tmp_path / "de" / "lc_messages" / "app.po"
    path.parent.mkdir(parents=True)
    path.write_bytes(CATALOG.replace("UTF-8", "CP1252").encode("cp1252"))
    assert reader.rows("import-gettext", "en de", catalogs=tmp_path) == PAIRS
    path.write_bytes(CATALOG.encode().replace(b"Freund", b"Fr\xffund"))
    assert reader.rows("import-gettext", "en de", catalogs=tmp_path) == PAIRS[1:]
    assert reader.dropped == {"invalid-utf8": 1}


CONFIG = """experiment:
  src: en
  trg: pt-BR
  best-model: chrf
  spm-vocab-split: true
datasets:
  train:
    - file_data/a.[LANG]
  test:
    - flores_aug-mix_dev
training:
  teacher:
    dim-emb: auto
    after: 2000u
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("a.EN", "a.pt_br"):
        (tmp_path / "data" / name).touch()

    def loading(content):
        (tmp_path / "c.yml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(tmp_path / "c.yml", {})

    return loading


@pytest.mark.parametrize("way", ["bom", "notepad", "utf-16-le", "old-mac", "blank-rows"])
def test_a_config_saved_every_way(load, way):
    assert load(WAYS[way](CONFIG)) == load(CONFIG)


def test_a_config_typed_in_other_case_or_copied_from_a_page(load):
    shouted = CONFIG.upper().replace(": EN", ": en").replace("PT-BR", "pt-BR")
    shouted = shouted.replace("DATA/A.[LANG]", "data\\a.[lang]").replace("_DEV", "_dev")
    assert load(shouted) == load(CONFIG.replace(" ", "\xa0")) == load(CONFIG)
    with pytest.raises(UsageError, match="line 3: 'src' is already set on line 2"):
        load(CONFIG.replace("trg:", "SRC:"))


def test_a_run_applies_each_datasets_own_settings(tmp_path):
    (tmp_path / "A.CSV").write_bytes(sheet(NUMBERED, ";").encode("cp1252"))
    (tmp_path / "b.txt").write_bytes(sheet(PAIRS).encode("utf-16"))
    (tmp_path / "c.yml").write_text(
        "experiment: {src: en, trg: de}\ndatasets: {train: [file_A.CSV, file_b.txt]}\n"
        "reading:\n  encoding: Windows-1252\n  datasets:\n    file_A.CSV: {columns: [2, 3]}\n"
    )
    tasks = api.run(tmp_path / "c.yml", tmp_path / "work", target="dataset").tasks.values()
    read = [list(read_lines(task.artifacts / "corpus.de.zst")) for task in tasks]
    assert read == [DE.splitlines()] * 2
