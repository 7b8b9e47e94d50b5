"""The commands of docs/data.md, as they stand there, on a spreadsheet as it is saved in Germany."""

import csv
import json
import re
import shlex

import numpy as np
from PIL import Image

import sweeps
from tests import harness

PAGE = (harness.REPOSITORY / "docs/data.md").read_text()
SHORTER = {"steps: 2000": "steps: 150", "trials: 8": "trials: 2\nresources: {cpu: 2, gpu: 0}"}


def write_scans(folder, digits):
    random = np.random.default_rng(0)
    lines = ["Meine Scans", "", "File;Grade;Angle;Site;Subject"]
    train = digits.splits["train"]
    for n in range(400):
        angle = random.uniform(-40, 40)
        grade = ("none", "mild", "<b>severe</b>")[train.labels[n // 2] // 4]
        Image.fromarray(train.images[n // 2, 0]).resize((24, 24)).rotate(angle).save(folder / f"={n:05}.png")
        lines.append(f"={n:05};{grade if n % 3 == 0 else ''};{angle:.1f};{('Köln', 'Ulm')[n % 2]};s{n // 2}")
    (folder / "meta.csv").write_bytes("\r\n".join(lines).replace(".", ",").encode("cp1252"))


def test_from_a_folder_and_a_spreadsheet_to_embeddings(digits, new_sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = new_sweep(name="search")
    (tmp_path / "scans").mkdir()
    write_scans(tmp_path / "scans", digits)
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        for old, new in (SHORTER | {"severe": "<b>severe</b>"}).items():
            text = text.replace(old, new)
        (tmp_path / name).write_text(text)
    outputs = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        _, command, *arguments = shlex.split(line)
        outputs[command] = sweep.run_without_ray() if command == "sweep" else harness.relvae(command, *arguments).out

    for command in ("train", "sweep"):
        assert "400 grey images" in outputs[command]
        assert "134 labelled" in outputs[command]
        assert "200 groups" in outputs[command]
    for metric in ("relation_accuracy/Gr.angle", "probe_r2/angle", "probe_accuracy/site", "dci", "sap"):
        assert f"test/{metric}" in json.loads((tmp_path / "model/metrics.json").read_text())
    assert "relation_accuracy/Gr.angle" in outputs["train"]
    assert "probe_accuracy" in outputs["train"]
    assert "Reproduced bit for bit" in outputs["rerun"]
    sweep.audit()
    assert sweeps.open("search").trials()["val/relation_accuracy/Gr"].notna().any()
    for name in ("embeddings.csv", "best.csv"):
        rows = list(csv.reader((tmp_path / name).read_text().splitlines()))
        assert len(rows) == 401
        assert rows[1][0] == "'=00000.png"
    (listed,) = sweep.folder.glob("data/*/splits.csv")
    assert listed.read_text() == (tmp_path / "model/splits.csv").read_text()
    assert "\n'=00000.png," in listed.read_text()
    page = (sweep.folder / "report.html").read_text()
    assert "<figcaption>&lt;b&gt;severe&lt;/b&gt;</figcaption>" in page
    assert "<b>severe" not in page
