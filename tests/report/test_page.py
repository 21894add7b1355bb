"""The page in a real browser. It holds no script, so a page around it looks in and reports."""

import html
import json
import os
import re
import shutil

import pytest

from dse.report import render
from tests import jobs, structures
from tests.report.awkward import NAMES, awkward_run
from tests.report.records import live, run

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH"),
]

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
INSPECTOR = """<!DOCTYPE html><meta charset="utf-8">FRAMES<pre id="found"></pre><script>
const look = frame => {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const strays = all("figure text").filter(text => {
    const box = text.getBoundingClientRect(), svg = text.ownerSVGElement.getBoundingClientRect();
    return box.left < svg.left - 20 || box.right > svg.right + 20 || box.bottom > svg.bottom + 4;
  });
  return {
    title: page.title,
    text: page.body.innerText,
    figures: Object.fromEntries(all("figure").map(
      each => [each.id, each.querySelector("svg").getBoundingClientRect().height])),
    labels: all("#timelines text, #dag text").map(text => text.textContent),
    active: all("script, img, link, iframe, [src], [href]").length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    strays: strays.map(text => text.textContent),
  };
};
onload = () => found.textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(frame => [frame.id, look(frame)])));
</script>"""


def browse(folder, page, *options):
    (folder / "page.html").write_text(page, "utf-8")
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    profile = f"--user-data-dir={folder / 'profile'}"
    command = [CHROMIUM, *FLAGS.split(), *sandbox, profile, *options]
    return jobs.run([*command, (folder / "page.html").as_uri()]).stdout


@pytest.fixture(scope="module")
def spmv_page():
    return render(live(run()), "html")


@pytest.fixture(scope="module")
def seen(spmv_page, tmp_path_factory):
    frames = {
        "spmv": (1200, spmv_page),
        "phone": (400, spmv_page),
        "awkward": (1200, render(awkward_run(), "html")),
        "halo": (1200, render(live(run(4, lambda _: 900, structures.halo(26), streams=4)), "html")),
    }
    tags = "".join(
        f'<iframe id="{name}" width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for name, (width, page) in frames.items()
    )
    dom = browse(tmp_path_factory.mktemp("page"), INSPECTOR.replace("FRAMES", tags), "--dump-dom")
    return json.loads(html.unescape(re.search(r'<pre id="found">(.+?)</pre>', dom, re.S)[1]))


def test_every_picture_is_drawn(seen):
    page = seen["spmv"]
    assert list(page["figures"]) == [
        "edits",
        "times",
        "timelines",
        "tree",
        "progress",
        "roofline",
        "dag",
    ]
    assert min(page["figures"].values()) > 100


def test_timelines_name_their_lanes_waits_and_critical_path(seen):
    page = seen["spmv"]
    assert {"host", "stream 0", "messages", "waiting", "critical path"} <= set(page["labels"])
    assert "from a traced run outside the timer" in page["text"]


@pytest.mark.parametrize("name", ["spmv", "phone", "awkward", "halo"])
def test_a_page_fetches_nothing_and_keeps_within_its_width(seen, name):
    page = seen[name]
    assert (page["active"], page["fetched"], page["overflow"], page["strays"]) == (0, 0, 0, [])


def test_names_are_shown_and_not_run(seen):
    assert seen["awkward"]["title"] == f"Design rules for {NAMES['y_local']}"
    assert all(name in seen["awkward"]["text"] for name in NAMES.values() if name.isprintable())


def test_the_dag_of_a_large_program_stays_small(seen):
    assert seen["halo"]["figures"]["dag"] < 400
    assert "interior and 26 more" in seen["halo"]["labels"]


def test_the_page_prints_on_a_few_sheets(spmv_page, tmp_path):
    browse(tmp_path, spmv_page, f"--print-to-pdf={tmp_path / 'page.pdf'}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) <= 5
