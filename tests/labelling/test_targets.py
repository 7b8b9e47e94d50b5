"""Tags and measurements, on the page and in `suggest`."""

import shlex

import pytest

import relvae
from relvae.errors import InputError
from tests import harness
from tests.labelling.conftest import colour_number
from tests.labelling.served import TINY, served

pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
TAGS = ["none", "Warm", "warm;bright"]
KINDS = {
    "tags": ({"tags": ["warm"]}, lambda name: TAGS[colour_number(name)], "average precision", "p_bright"),
    "measurement": ({"measurement": True}, lambda name: str(10 * colour_number(name)), "spearman", "value"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_all_answers_score_and_the_printed_command_learns_them(leaves, tmp_path, monkeypatch, kind):
    options, truth, metric, column = KINDS[kind]
    monkeypatch.chdir(tmp_path)
    with served(leaves, tmp_path / "answers.csv", **options) as client:
        client.learn()
        for _ in range(40):
            item = client.state()["hand"][0]
            assert client.post(item, truth(item["names"][0])).ok
        assert client.post(client.state()["hand"][0], "nan").status_code == 400
        client.learn()
        state = client.state()
        assert set(client.rows().label) == ({"none", "warm", "bright;warm"} if kind == "tags" else {"0", "10", "20"})
    assert (state["kind"], state["problems"]) == (kind, [])
    assert (state["scores"][-1]["name"], state["scores"][-1]["scored"]) == (metric, 40)
    assert state["scores"][-1]["value"] > 0.6
    harness.relvae(*shlex.split(state["commands"][0])[1:], "--set", "steps=10")
    assert column in relvae.load("model").predict(leaves)

    rest = relvae.suggest("model", count=300, out="next.csv", progress=False)
    assert list(rest) == ["file", "label"]
    assert sorted([*rest.file, *client.rows().file]) == sorted(path.name for path in leaves.iterdir())


@pytest.mark.parametrize("declared", ["tags=label", "factors=[label=continuous]"])
def test_the_first_round_is_all_random(leaves, declared):
    assert list(relvae.suggest(leaves, set=[*TINY, declared], progress=False)) == ["file", "label"]


def test_a_tables_own_tags_are_offered_and_its_tagged_images_are_not_asked_about(leaves, tmp_path):
    cells = ["rust", "miner;rust", "none", "", ""]
    rows = [f"{leaves}/{number:03}.png,{cell}\n" for number, cell in enumerate(cells)]
    (tmp_path / "images.csv").write_text("file,tags\n" + "".join(rows))
    with served(tmp_path / "images.csv", tmp_path / "answers.csv", ["tags=tags"]) as client:
        state = client.state()
    assert [option["answer"] for option in state["options"]] == ["miner", "rust"]
    assert sorted(item["names"][0][-7:] for item in state["hand"]) == ["003.png", "004.png"]
    with (
        pytest.raises(InputError, match="of another kind"),
        served(tmp_path / "images.csv", tmp_path / "answers.csv", ["tags=tags"], classes=["a", "b"]),
    ):
        pass
