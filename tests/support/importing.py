"""Run an import step, and read what it leaves."""

import io
import json
import os
import shutil
import socket
import tarfile
import zipfile

import pytest

from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.steps.main import main

PAIRS = [("Good day", "Grüß dich"), ('"Open', "Auf"), ("Close", 'Zu"')]
EN, DE = ("".join(f"{line}\n" for line in side) for side in zip(*PAIRS, strict=True))


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Importer:
    def __init__(self, folder, capsys):
        self.output, self.capsys, self.log = folder / "artifacts", capsys, ""

    def _run(self, step, languages, options):
        src, trg = languages.split()[0], languages.split()[-1]
        options = {"src": src, "trg": trg, "output": self.output, **options}
        shutil.rmtree(self.output, ignore_errors=True)
        status = main([step, *(f"--{k.replace('_', '-')}={v}" for k, v in options.items())])
        self.log = self.capsys.readouterr().out
        return status

    def rows(self, step, languages, **options):
        """Pairs for two languages, lines for one."""
        assert self._run(step, languages, options) == 0, self.log
        sides = [list(read_lines(self.output / f"corpus.{code}.zst")) for code in languages.split()]
        return list(zip(*sides, strict=True)) if len(sides) == 2 else sides[0]

    def error(self, step, languages, status=1, **options):
        assert self._run(step, languages, options) == status, self.log
        assert self.log.count("[error] ") == 1 and not list(self.output.iterdir())
        return self.log.partition("[error] ")[2]

    @property
    def dropped(self):
        record = json.loads((self.output / "statistics.json").read_text())
        return {reason: entry["count"] for reason, entry in record["dropped"].items()}


class Mirror(Importer):
    """Imports from a loopback server that stands in for every provider."""

    def __init__(self, server, capsys):
        super().__init__(server.folder, capsys)
        self.server = server

    def put(self, address, content):
        path = self.server.folder / address
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def pairs(self, name, languages, **options):
        importer, _, dataset = name.partition("_")
        return self.rows(
            "import-provider", languages, importer=importer, dataset=dataset, **options
        )

    def refusal(self, name, languages, **options):
        importer, _, dataset = name.partition("_")
        options |= {"importer": importer, "dataset": dataset}
        return self.error("import-provider", languages, **options)


def mirror_of(server, monkeypatch, capsys):
    """While it stands, a test that looks up any other host fails before it can connect."""
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"{host} was looked up")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MTGRAPH_MIRROR", server.url)
    return Mirror(server, capsys)
