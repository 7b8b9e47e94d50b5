"""Who gets an answer from the labelling page's server, and what it refuses to start with."""

import io
import shutil

import pytest
import requests
from PIL import Image

from relvae.labelling import server
from tests import harness
from tests.backbones import tiny
from tests.labelling.served import served

PATHS = ["", "page.js", "state?tab=a", "history", "grid", "doubtful", "images/0"]


@pytest.fixture(scope="module")
def client(leaves, tmp_path_factory):
    with served(leaves, tmp_path_factory.mktemp("guarded") / "answers.csv", classes=["blue"]) as client:
        yield client


@pytest.mark.parametrize("path", PATHS)
def test_each_route_needs_the_token_and_this_host_and_origin(client, path):
    root = client.link.rsplit("/", 2)[0]
    assert root.startswith("http://127.0.0.1:")
    assert requests.get(client.link + path, headers={"Origin": root}).status_code == 200
    for start in (f"{root}/", f"{root}/wrong/", f"{root}/é/", f"{client.link[:-2]}/"):
        assert requests.get(start + path).status_code == 403
    for headers in ({"Host": "other.invalid"}, {"Origin": "http://other.invalid"}, {"Origin": "null"}):
        assert requests.get(client.link + path, headers=headers).status_code == 403


def test_a_refused_answer_writes_nothing(client):
    item = client.state()["hand"][0]
    assert client.post(item, "blue", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    for images in ([-1], [300], [0, 1], []):
        assert client.post(item | {"images": images}, "blue").status_code == 400
    for name in ("unknown", "N/A", " ", "x" * 200, "a\0b"):
        assert client.post(item, name).status_code == 400
    assert not client.task.table.path.exists()


def test_images_are_served_by_row_alone(client, leaves):
    item = client.state()["hand"][0]
    response = requests.get(f"{client.link}images/{item['images'][0]}")
    with Image.open(leaves / item["names"][0]) as original:
        assert Image.open(io.BytesIO(response.content)).tobytes() == original.tobytes()
    for path in ("images/000.png", "images/300", "images/-1", "..%2Fserver.py", "docs", "openapi.json"):
        assert requests.get(client.link + path).status_code in (404, 422)


def test_the_page_may_load_nothing_from_elsewhere(client):
    assert "default-src 'self'" in requests.get(client.link).headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pairs"], "needs a --question"),
        (["--ordered"], "needs the grades"),
        (["--pairs", "--question", "Which?", "--classes", "a,b"], "give only one of"),
        (["--classes", "a,unknown"], "reads as a missing label"),
        (["--out", "answers.xlsx"], "end the name in .csv"),
        (["--out", "nowhere/answers.csv"], "not a writable folder"),
        (["--out", "budget.csv"], "no header with the columns file, label"),
        (["--out", "other.csv"], "row 2: there is no image 'cat.png'"),
        (["--port", "70000"], "cannot serve on port"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(leaves, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    tables = {"budget.csv": "item,cost\nlens,400\n", "other.csv": "file,label\ncat.png,cat\n"}
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    settings = harness.settings(backbone=tiny.OWN, image_size=16)
    assert message in harness.relvae("label", leaves, "--out", "answers.csv", *options, *settings, code=2).err
    assert {path.name: path.read_text() for path in tmp_path.glob("*.csv")} == tables


def test_a_port_in_use_is_named(leaves, tmp_path):
    with server.listen(0) as taken:
        port = taken.getsockname()[1]
        outcome = harness.relvae("label", leaves, "--out", tmp_path / "answers.csv", "--port", port, code=2)
    assert f"cannot serve on port {port}" in outcome.err


def test_a_broken_image_is_named_and_the_labelling_goes_on(leaves, tmp_path):
    folder = shutil.copytree(leaves, tmp_path / "leaves")
    with served(folder, tmp_path / "answers.csv") as client:
        (folder / "007.png").write_bytes((leaves / "007.png").read_bytes()[:200])
        client.learn()
        client.answer(3)
        assert "007.png" in client.state()["problems"][0]
        assert len(client.rows()) == 3
