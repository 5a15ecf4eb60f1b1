import pytest

from support.importing import Importer


class Reader(Importer):
    """Imports what a test has saved: two sides, or one file in a format."""

    def _options(self, contents, options):
        self.output.parent.mkdir(exist_ok=True)
        for side, content in zip(("source", "target"), contents, strict=False):
            options[side] = self.output.with_name(side)
            options[side].write_bytes(content.encode() if isinstance(content, str) else content)
            options[f"{side}_name"] = f"my-{side}"
        return options

    def read(self, *contents, languages="en de", **options):
        return self.rows("import-files", languages, **self._options(contents, options))

    def refusal(self, *contents, languages="en de", **options):
        return self.error("import-files", languages, **self._options(contents, options))

    @property
    def warnings(self):
        return "\n".join(line for line in self.log.splitlines() if "[warn] " in line)


@pytest.fixture
def reader(tmp_path, capsys):
    return Reader(tmp_path, capsys)
