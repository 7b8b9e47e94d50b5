"""A run that starts from a stored one: what it keeps of that run's data and config, and what follows new data."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import relvae
from relvae import migration
from relvae.config import RunConfig
from relvae.config.files import parse_config, read_document
from relvae.data import storage
from relvae.data.changes import Changes, compare
from relvae.errors import Notice
from relvae.ingest.stored_split import count_moved
from tests.data.conftest import load

pytestmark = [pytest.mark.filterwarnings("ignore::relvae.errors.Notice"), pytest.mark.xdist_group("going on")]
QUICK = {"steps": 5, "compile": "eager"}
COUNT = 90


@pytest.fixture
def table(tmp_path, digits):
    """A table with groups and a factor, beside a table of judged pairs."""
    train = digits.splits["train"]
    for number in range(COUNT):
        Image.fromarray(train.images[number, 0]).save(tmp_path / f"{number}.png")
    rows = pd.DataFrame({"file": [f"{number}.png" for number in range(COUNT)], "label": train.labels[:COUNT] % 3})
    rows = rows.assign(group=np.arange(COUNT) // 2, angle=np.arange(COUNT) / 7, note="=1+1")
    rows.to_csv(tmp_path / "labels.csv", index=False)
    pairs = [f"{number}.png,{number + 1}.png,{'tie' if number % 8 else 'left'}" for number in range(0, COUNT, 2)]
    (tmp_path / "pairs.csv").write_text("\n".join(["left,right,winner", *pairs]))
    return tmp_path / "labels.csv"


def trained(table, **fields):
    relvae.train(QUICK | {"dataset": table, "factors": ["angle"]} | fields, out=table.parent / "first", progress=False)
    return table.parent / "first"


def again(first, **changes):
    out = first.with_name(f"again-{len(list(first.parent.glob('again-*')))}")
    relvae.train(first, set=changes, out=out, progress=False)
    return out


def weights(folder):
    return json.loads((folder / "run.json").read_text())["weights_sha256"]


def edit(table, **columns):
    pd.read_csv(table).assign(**columns).to_csv(table, index=False)


def test_a_stored_dataset_is_read_as_it_was_written(table, tmp_path):
    prepared = load(table, factors=["angle"], pairs="pairs.csv").prepared
    for name, content in storage.pack(prepared).items():
        (tmp_path / name).write_bytes(content)
    stored = storage.read(tmp_path)
    assert stored.facts == prepared.facts
    assert not compare(stored, prepared)
    assert stored.rows.place.tolist() == prepared.rows.place.tolist()
    assert stored.rows.table.to_dict() == prepared.rows.table.to_dict()

    (tmp_path / "rows.parquet").write_bytes(storage.pack(load(table).prepared)["rows.parquet"])
    with pytest.raises(relvae.InputError, match=r"checksum of rows\.parquet is wrong"):
        storage.read(tmp_path)


def test_changes_are_counted_by_the_images_content(table):
    fields = {"factors": ["angle"], "pairs": "pairs.csv", "group": False, "split": "part"}
    edit(table, part=np.resize(["train", "val", "test"], COUNT))
    before = load(table, **fields).prepared
    rows = pd.read_csv(table)
    rows.loc[0, "label"] = (rows.label[0] + 1) % 3
    rows.loc[1:2, "label"] = None
    rows.loc[3, ["angle", "part"]] = 50, "val"
    rows[:-2][::-1].to_csv(table, index=False)
    pairs = table.with_name("pairs.csv")
    pairs.write_text(pairs.read_text().rpartition("\n")[0] + "\n0.png,5.png,right")

    changes = compare(before, load(table, **fields).prepared)
    assert changes == Changes(
        image_removed=2,
        image_moved_to_another_split=1,
        label_changed=1,
        label_removed=2,
        factor_changed=1,
        pair_added=1,
        pair_removed=1,
    )
    assert str(changes).startswith("2 images were removed, 1 image was moved to another split, 1 label was changed")


def test_a_run_repeats_after_its_tables_were_edited_or_deleted_and_its_images_moved(table):
    first = trained(table, pairs="pairs.csv")
    edit(table, label=pd.read_csv(table).label.where(np.arange(COUNT) >= 4))
    with pytest.warns(Notice, match="now differ: 4 labels were removed.*--set dataset="):
        assert weights(again(first)) == weights(first)
    assert weights(again(first, dataset=table)) != weights(first)

    table.unlink()
    table.with_name("pairs.csv").unlink()
    table.with_name("3.png").rename(table.with_name("renamed.png"))
    with pytest.warns(Notice, match="can no longer be read"):
        assert weights(again(first)) == weights(first)

    table.with_name("renamed.png").unlink()
    with pytest.raises(relvae.InputError, match=r"is gone or has changed: 3\.png"):
        again(first)


def test_a_run_on_features_that_have_changed_is_not_given_the_stored_rows(table):
    features = np.random.default_rng(0).normal(size=(COUNT, 4))
    np.save(table.with_name("x.npy"), features)
    first = trained(table, features="x.npy")
    np.save(table.with_name("x.npy"), features[::-1])
    with pytest.raises(relvae.InputError, match="no longer the file of features"):
        again(first)


def test_images_keep_their_splits_on_changed_data_unless_another_split_is_asked_for(table):
    edit(table, label=pd.read_csv(table).label.where(np.arange(COUNT) >= 30))
    first = trained(table)
    edit(table, label=np.arange(COUNT) % 3, part=np.resize(np.repeat(["train", "val", "test"], 2), COUNT))
    assert count_moved(first, load(table)) > 0

    before, after = (pd.read_csv(run / "splits.csv", index_col="image") for run in (first, again(first, dataset=table)))
    assert after.label.notna().all()
    assert after.split.to_dict() == before.split.to_dict()
    other = pd.read_csv(again(first, split="part") / "splits.csv", index_col="image")
    assert other.split.to_dict() == pd.read_csv(table, index_col="file").part.to_dict()


def test_a_value_that_followed_the_data_follows_it_again_and_a_stated_one_stays(table):
    answers = shutil.copy(table, table.with_name("answers.csv"))
    pd.read_csv(table)[["file"]].to_csv(table, index=False)
    first = trained(table, factors=[], centre=False)
    assert relvae.load(first).config.context == ()

    second = again(first)  # The same data, after which it still knows what had followed that.
    config = relvae.load(again(second, more_labels=[answers])).config
    assert config.context == ("Eq", "Gr", "Su")
    assert config.evaluations == ("latents", "relations")
    assert not config.centre

    stored = second / "config.yaml"
    stored.write_text(stored.read_text().replace("context: []", "context: [Gr]"))
    assert relvae.load(again(second, more_labels=[answers])).config.context == ("Gr",)


OF_FORMAT_3 = {
    field: value
    for field, value in (RunConfig(latent_levels=4, initial_log_variance=-4).plain() | migration.REMOVED).items()
    if field not in migration.ADDED[4]
}


@pytest.mark.parametrize("field", [*migration.ADDED[3], "steps"])
def test_a_stored_config_keeps_its_values_whatever_line_is_deleted(tmp_path, field):
    (tmp_path / "run.json").write_text('{"format": 3}')
    for fields in (OF_FORMAT_3, {"format": migration.FORMAT} | migration.upgrade_config(OF_FORMAT_3)):
        (tmp_path / "config.yaml").write_text(yaml.safe_dump({key: fields[key] for key in fields.keys() - {field}}))
        config = parse_config(read_document(tmp_path / "config.yaml"))
        assert config.initial_log_variance == -4
        assert config.group is None


def test_a_config_of_a_later_format_and_a_removed_field_are_refused():
    with pytest.raises(relvae.InputError, match="Upgrade relvae"):
        relvae.train({"format": migration.FORMAT + 1})
    with pytest.raises(relvae.InputError, match="probe: is no longer a field"):
        relvae.train({"probe": "plain"})
