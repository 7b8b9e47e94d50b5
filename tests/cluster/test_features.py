"""A backbone's features on several nodes, none of which has the weights."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests import harness
from tests.cluster import nodes
from tests.launch import test_photographs as photographs

pytestmark = [pytest.mark.cluster, pytest.mark.chaos]
TELLING = """
import os, pathlib, sys, time
from torch import nn

SEEN = pathlib.Path({!r})

class Net(nn.Sequential):
    def __init__(self):
        assert "default_worker" not in sys.argv[0], "a node must get the weights from the driver"
        super().__init__(nn.AdaptiveAvgPool2d(4), nn.Conv2d(3, 8, 2), nn.Tanh())

    def forward(self, images):
        if "default_worker" in sys.argv[0]:
            (SEEN / os.environ["NODE"]).touch()
            while len(list(SEEN.iterdir())) < 2:  # Or the first node to start could do it all.
                time.sleep(0.1)
            assert os.environ["NODE"] == "sound", "this node is faulty"
        return super().forward(images)
"""


def test_nodes_share_the_features_and_the_champion_and_its_onnx_file_agree_with_predict(cluster, new_sweep, tmp_path):
    seen = tmp_path / "seen"
    seen.mkdir()
    (tmp_path / "telling_net.py").write_text(TELLING.format(str(seen)))
    sweep, paths = photographs.photo_sweep(new_sweep, tmp_path, "telling_net:Net")
    for name in ("sound", "faulty"):
        nodes.add(cluster, {"NODE": name})
    include = "--include", tmp_path / "telling_net.py"
    output = sweep.run("--address", cluster.address, *include)
    assert {file.name for file in seen.iterdir()} == {"sound", "faulty"}
    assert "this node is faulty" in output
    expected = photographs.predicted_by_relvae(sweep, tmp_path, *include)
    photographs.assert_the_champion_agrees(photographs.champion_of(sweep), paths, expected, tmp_path)
    harness.relvae("export", tmp_path / "run", "--out", tmp_path / "model.onnx", *include)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    answers = [session.run(["probabilities"], {"images": np.array(Image.open(path))[None]})[0][0] for path in paths]
    np.testing.assert_allclose(answers, expected.filter(like="p_"), atol=1e-4)
