"""Exported and registered models answer as `predict` does, and hold nothing of the dataset's rows."""

import io
import json
import subprocess
import sys
import zipfile

import mlflow.pyfunc
import numpy as np
import onnxruntime
import pandas
import pytest
import torch
from mlflow.pyfunc import scoring_server
from PIL import Image

import relvae
from relvae.runs import portable
from sweeps.tracking import packaging
from tests import harness
from tests.backbones import tiny

pytestmark = pytest.mark.filterwarnings("ignore::relvae.errors.Notice")
QUICK = {"steps": 10, "compile": "eager", "evaluations": [], "image_size": 16, "backbone": tiny.OWN}
PRIVATE = "smith"
KINDS = {  # From grey bytes (H, W) to a file's values, and the type that the handed-over model takes.
    "bytes": (lambda grey: grey, np.uint8),
    "12 bits": (lambda grey: grey.astype(np.uint16) * 16, np.int32),
    "masks": (lambda grey: (grey > 110).astype(np.uint8), np.uint8),
    "black ink": (lambda grey: np.dstack([0 * grey] * 3 + [np.where(grey > 110, 255, grey)]), np.uint8),
    "cut out": (lambda grey: np.dstack([grey] * 3 + [np.where(grey > 110, 255, grey)]), np.uint8),
}


def train_on(folder, kind="bytes", **fields):
    """A model, and the paths of some of its images. Their names and their groups are private."""
    random = np.random.default_rng(0)
    rows = []
    for number in range(40):
        grey = random.integers(0, (140, 250)[number % 2], (20, 24), np.uint8)
        rows.append({"file": f"{PRIVATE}-{number}.png", "label": "ab"[number % 2], "group": f"{PRIVATE}{number // 2}"})
        Image.fromarray(KINDS[kind][0](grey)).save(folder / rows[-1]["file"])
    pandas.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    model = relvae.train(QUICK | {"dataset": str(folder / "labels.csv")} | fields, out=folder / "run", device="cpu")
    return model, [folder / row["file"] for row in rows[:4]]


def register(folder, included=()):
    """The folder of the MLflow model that a sweep would register for the run."""
    files = {file.name: file.read_bytes() for file in (folder / "run").iterdir() if file.is_file()}
    packaging.save(folder / "registered", files, list(included))
    return folder / "registered/model"


def as_stored(paths, dtype):
    """The files' own values, with grey in three channels."""
    images = np.stack([np.array(Image.open(path)) for path in paths]).astype(dtype)
    return images if images.ndim == 4 else np.stack([images] * 3, axis=-1)


@pytest.mark.parametrize("kind", ["12 bits", "masks", "black ink"])
def test_deep_and_transparent_images_get_the_answers_of_predict(tmp_path, kind):
    model, paths = train_on(tmp_path, kind)
    images = as_stored(paths, KINDS[kind][1])
    codes = model.encode(paths).numpy()
    assert np.abs(codes[0] - codes[1]).max() > 0.1
    for name in ("model.onnx", "model.pt2"):
        portable.export(model, tmp_path / name)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    program = torch.export.load(tmp_path / "model.pt2").module()
    registered = mlflow.pyfunc.load_model(register(tmp_path))
    forms = [
        lambda batch: session.run(["codes"], {"images": batch})[0],
        lambda batch: program(torch.from_numpy(batch))["codes"],
        lambda batch: registered.predict(batch).filter(like="code_"),
    ]
    spoilt = np.stack([np.array(Image.open(path).convert("RGB")) for path in paths])
    for encode in forms:
        np.testing.assert_allclose(encode(images), codes, atol=2e-3)
        if kind != "masks":
            with pytest.raises(Exception, match=r"(?i)type|dimension|shape|size"):
                encode(spoilt)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_model_of_pixels_that_takes_photographs_gives_the_answers_of_predict(tmp_path, mode):
    for path in tiny.save_photographs(tmp_path / "images", each=10):
        Image.open(path).convert(mode).save(path)
    fields = {"dataset": str(tmp_path / "images"), "backbone": None, "image_size": [8, 12], "takes_photographs": True}
    model = relvae.train(QUICK | fields, out=tmp_path / "run", device="cpu")
    assert model.shape == (len(mode), 8, 12)
    blocks = np.random.default_rng(0).integers(256, size=(3, 5, 7, 3), dtype=np.uint8)
    photographs = blocks.repeat(9, axis=1).repeat(8, axis=2)
    expected = model.predict(list(map(Image.fromarray, photographs)))
    probabilities = expected.filter(like="p_")

    answers = mlflow.pyfunc.load_model(register(tmp_path)).predict(photographs)
    assert list(answers.label) == list(expected.label)
    np.testing.assert_allclose(answers.filter(like="p_"), probabilities, atol=1e-5)
    portable.export(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    codes, exported = session.run(["codes", "probabilities"], {"images": photographs})
    np.testing.assert_allclose(exported, probabilities, atol=1e-4)
    np.testing.assert_allclose(codes, answers.filter(like="code_"), atol=1e-4)


def test_bands_that_no_photograph_has_are_refused_before_training():
    images = np.random.default_rng(0).integers(256, size=(30, 5, 8, 8), dtype=np.uint8)
    with pytest.raises(relvae.InputError, match=r"takes_photographs.*not 5 bands"):
        relvae.train({"takes_photographs": True}, images=images, labels=np.arange(30) % 2)


def test_a_model_of_cut_outs_on_the_default_ground_takes_their_opacity_too(tmp_path):
    model, _ = train_on(tmp_path, "cut out")
    assert model.scale.ground == 0
    assert "RGBA" in portable.describe(model.intake, model.classes, {})["input"]


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    """A folder with a run on plain photographs, and its registered model."""
    folder = tmp_path_factory.mktemp("usual")
    train_on(folder)
    register(folder)
    return folder


def test_a_served_model_refuses_floats_in_0_to_1(usual):
    model = mlflow.pyfunc.load_model(usual / "registered/model")

    def post(images):
        body = json.dumps({"inputs": images.tolist()})
        return scoring_server.invocations(body, "application/json", model, model.metadata.get_input_schema())

    images = as_stored([usual / f"{PRIVATE}-{number}.png" for number in range(2)], np.uint8)
    assert [row["label"] for row in json.loads(post(images).response)["predictions"]] == ["a", "b"]
    with pytest.raises(mlflow.MlflowException) as refusal:
        post(images / 255)
    assert refusal.value.get_http_status_code() == 400
    assert "floats in 0 to 1" in refusal.value.serialize_as_json()


def unpacked(content):
    """A file's bytes and, if it is an archive, those of its members."""
    yield content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield from map(archive.read, archive.namelist())


def test_no_name_of_an_image_or_a_group_is_handed_over(usual):
    assert PRIVATE in (usual / "run/splits.csv").read_text()
    exported = [usual / "model.onnx", usual / "model.pt2"]
    for path in exported:
        harness.relvae("export", usual / "run", "--out", path)
    registered = [file for file in (usual / "registered/model").rglob("*") if file.is_file()]
    assert [file.name for file in registered if file.suffix in (".csv", ".parquet", ".npz", ".png")] == []
    for file in (*exported, *registered):
        assert not any(PRIVATE.encode() in content for content in unpacked(file.read_bytes())), file


def test_a_model_too_large_for_onnx_is_sent_to_pt2(usual, tmp_path, monkeypatch):
    monkeypatch.setattr(portable, "MAX_ONNX_BYTES", 1000)
    assert "Write a .pt2" in harness.relvae("export", usual / "run", "--out", tmp_path / "large.onnx", code=2).err
    assert not (tmp_path / "large.onnx").exists()


HUB_LAYERS = """
import torch
class Doubling(torch.nn.Conv2d):
    def forward(self, images):
        return 2 * super().forward(images)
"""
HUB_ENTRY = """
from hub_package.layers import Doubling
def doubling():
    return Doubling(3, 4, 4, stride=4)
"""
OWN_NETWORK = """
import pathlib, torch
def network():
    from_hub = torch.hub.load(str(pathlib.Path(__file__).with_name("hub")), "doubling", source="local")
    scripted = torch.jit.script(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 12)))
    return torch.nn.Sequential(from_hub, scripted)
"""
USER = """
import mlflow.pyfunc, numpy
table = mlflow.pyfunc.load_model("registered/model").predict(numpy.load("images.npy"))
numpy.save("codes", table.filter(like="code_"))
"""


def test_a_backbone_from_torch_hub_and_torchscript_loads_in_a_new_process(tmp_path, monkeypatch):
    (tmp_path / "hub/hub_package").mkdir(parents=True)
    (tmp_path / "hub/hub_package/__init__.py").touch()
    (tmp_path / "hub/hub_package/layers.py").write_text(HUB_LAYERS)
    (tmp_path / "hub/hubconf.py").write_text(HUB_ENTRY)
    (tmp_path / "from_hub.py").write_text(OWN_NETWORK)
    monkeypatch.syspath_prepend(tmp_path)
    model, paths = train_on(tmp_path, backbone="from_hub:network")
    codes = model.encode(paths)
    register(tmp_path, [str(tmp_path / "from_hub.py")])
    (tmp_path / "hub").rename(tmp_path / "gone")
    np.save(tmp_path / "images", as_stored(paths, np.uint8))
    subprocess.run([sys.executable, "-c", USER], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "codes.npy"), codes, atol=1e-4)
