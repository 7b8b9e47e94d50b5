"""Downloads, from a model hub that the test serves itself."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, file_download

from relvae.backbones.backbone import load_backbone
from relvae.errors import InputError
from tests.backbones import tiny


class Hub(BaseHTTPRequestHandler):
    """Serves /lab/NAME/resolve/REVISION/FILE from its server's folder."""

    def do_HEAD(self):
        parts = self.path.split("/")
        is_file = len(parts) == 6 and parts[3] == "resolve"
        if not is_file:
            return self.answer(404)
        repository = self.server.folder / parts[2]
        if not repository.is_dir():
            return self.answer(404, error="RepoNotFound")
        if not (repository / parts[5]).exists():
            return self.answer(404, error="EntryNotFound")
        return self.answer(200, (repository / parts[5]).read_bytes())

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def answer(self, status, content=b"", error=None):
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        if error:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        return content


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder = tmp_path
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        for module in (constants, file_download):  # Before its version 1, downloads have their own copy.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server
        server.shutdown()


def test_weights_are_downloaded_once(hub, tmp_path):
    expected = load_backbone(tiny.save_vit(tmp_path / "vit")).info
    assert load_backbone("hf-hub:lab/vit").info.computes_like(expected)
    (tmp_path / "vit").rename(tmp_path / "gone")
    assert load_backbone("hf-hub:lab/vit").info.computes_like(expected)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "dinov2"}', "not in timm's format"),
        ("config.json", '{"architecture": "from_a_later_timm", "pretrained_cfg": {}}', "from_a_later_timm"),
        ("model.safetensors", "rubbish", "cannot load the backbone .*SafetensorError"),
    ],
)
def test_a_network_that_does_not_load_is_not_blamed_on_the_connection(
    hub, tmp_path, monkeypatch, file, content, message
):
    folder = tiny.save_vit(tmp_path / "vit")
    (tmp_path / "vit" / file).write_text(content)
    for name in (folder, "hf-hub:lab/vit"):
        with pytest.raises(InputError, match=message):
            load_backbone(name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=message):
        load_backbone("hf-hub:lab/vit")


def test_a_name_that_the_hub_lacks(hub):
    with pytest.raises(InputError, match="the model hub has no hf-hub:lab/typo"):
        load_backbone("hf-hub:lab/typo")
