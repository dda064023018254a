import json
import os
import re
import shutil
import subprocess

import pytest

import d2tjax
from d2tjax import D2TError

ATTACK = "<script>document.title='run'</script><img src=x onerror=alert(1)>"
BROWSER = next(filter(shutil.which, ("chromium", "chromium-browser", "google-chrome")), None)


@pytest.fixture(scope="module")
def page(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    run, one = shutil.copytree(trained.folder.path, folder / "<b>$run^$"), {"devices": 1}
    d2tjax.sweep(run, one | {"decode.length_penalty": "0.25,0.75"})
    d2tjax.bench(run, one | {"decode.batch_size": 32}, seconds=0)
    row = {"name": ATTACK, "kind": "pub", "food": "Thai", "price": "low"}
    (folder / "rows.jsonl").write_text(json.dumps(row))
    d2tjax.report(run, folder / "report.html", one, rows=folder / "rows.jsonl")
    return folder / "report.html"


def test_the_page_has_every_part_and_needs_nothing_else(page):
    html = page.read_text("utf-8")
    assert re.findall(r'(?:src|href)="(.{18})', html) == ["data:image/svg+xml"] * 2
    for part in ("<td>0.25</td>", "p99 ms", "<mark>Thai</mark> food", 'class="heat"', "(copying)"):
        assert part in html
    assert not re.search("<script|<b>|<img src=x", html)


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_in_a_browser_the_plots_load_and_users_text_stays_text(page, tmp_path):
    """Without the page's own policy, so that escaping alone is tested and a probe can run."""
    probe = """<script>onload = () => document.body.textContent = JSON.stringify([document.title,
        [...document.images].map(image => image.naturalWidth > 0),
        encodeURIComponent(document.querySelector(".text").textContent.slice(0, 8))])</script>"""
    html = re.sub("<meta http-equiv.*", "", page.read_text("utf-8"))
    (tmp_path / "probe.html").write_text(html + probe, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    words = [f"--{flag}" for flag in (*flags.split(), f"user-data-dir={tmp_path}/profile")]
    address = (tmp_path / "probe.html").as_uri()
    dom = subprocess.check_output([BROWSER, *words, address], text=True, timeout=120)
    found = json.loads(re.search("<body>(.*)</body>", dom)[1])
    assert found == ["d2tjax report", [True, True], "%3Cscript%3E"]


def test_only_a_report_is_overwritten(trained, page, tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(D2TError, match="is not a report"):
        d2tjax.report(trained.folder.path, tmp_path / "notes.html")
    copy = shutil.copy(page, tmp_path)
    d2tjax.report(trained.folder.path, copy, examples=0)
    assert "Examples of" not in (tmp_path / page.name).read_text("utf-8")
