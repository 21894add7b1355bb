import pytest

from dse.cli.output import show
from dse.errors import InputError
from dse.export import export
from dse.records.source import open_source
from dse.report import FORMATS, render
from dse.report.compare import render_comparison
from tests.jobs import ROOT


def test_all_that_dse_writes_may_be_written_over(tmp_path):
    record = open_source(ROOT / "tests/fixtures/format-1")
    texts = [render(record, format) for format in FORMATS]
    texts += [export(record, format) for format in ("python", "cuda", "trace")]
    pair = [("a", record), ("b", record)]
    texts += [render_comparison(pair, format) for format in ("text", "markdown", "json")]
    out = tmp_path / "out"
    out.touch()
    for text in (*texts, "last\n"):
        show(text, out)
    assert out.read_text() == "last\n"


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    "content", [b"Design rules for our solver", b"\xff\x00", b'{\n "runs": []}', b"<!DOCTYPE html>"]
)
def test_a_file_of_the_users_is_left_alone(tmp_path, content, linked):
    out = mine = tmp_path / "report.txt"
    mine.write_bytes(content)
    if linked:
        out = tmp_path / "link"
        out.symlink_to(mine)
    with pytest.raises(InputError, match="which dse did not write"):
        show("Design rules for x", out)
    assert mine.read_bytes() == content
