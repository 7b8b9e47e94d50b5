import gzip
import hashlib
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torchvision

from relvae.errors import InputError
from relvae.ingest.sources import idx

IMAGES = struct.pack(">4I", 2051, 5, 2, 2) + bytes(20)
LABELS = struct.pack(">2I", 2049, 5) + bytes([5, 0, 4, 1, 9])
FILES = {
    name: gzip.compress(IMAGES if "images" in name else LABELS) for name, _ in torchvision.datasets.MNIST.resources
}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        _, manner, name = self.path.split("/")
        self.server.asked.append(name)
        self.send_response(403 if manner == "refusing" else 200)
        self.send_header("Content-Length", str(len(FILES[name])))
        self.end_headers()
        self.wfile.write({"cut": FILES[name][:9], "wrong": bytes(len(FILES[name]))}.get(manner, FILES[name]))

    def log_message(self, *_):
        pass


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """Points torchvision's datasets at servers on loopback, which hold tiny files."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    silent = socket.create_server(("127.0.0.1", 0))
    server.asked = []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("RELVAE_DATA", str(tmp_path))
    monkeypatch.setattr(idx.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(idx, "STALL_SECONDS", 1)

    def use(*manners):
        ports = [silent.getsockname()[1] if manner == "stalled" else server.server_port for manner in manners]
        for name in idx.TORCHVISION_NAMES.values():
            source = getattr(torchvision.datasets, name)
            urls = [f"http://127.0.0.1:{port}/{manner}/" for port, manner in zip(ports, manners, strict=True)]
            monkeypatch.setattr(source, "mirrors", urls)
            monkeypatch.setattr(source, "resources", [(n, hashlib.md5(c).hexdigest()) for n, c in FILES.items()])
        return server.asked

    with closing(silent), server:
        yield use
        server.shutdown()


@pytest.mark.parametrize("manner", ["refusing", "cut", "wrong", "stalled"])
def test_a_bad_mirror_leaves_no_file_and_the_next_one_is_tried(mirrors, tmp_path, manner):
    mirrors(manner)
    with pytest.raises(InputError, match=r"download failed.*RELVAE_DATA"):
        idx.load("mnist")
    assert not list(tmp_path.rglob("*ubyte*"))
    mirrors(manner, "good")
    assert idx.load("mnist")[1].tolist() == [5, 0, 4, 1, 9]


@pytest.mark.parametrize("name", idx.TORCHVISION_NAMES)
def test_two_at_once_fetch_each_file_once(mirrors, name):
    asked = mirrors("good")
    with ThreadPoolExecutor() as pool:
        assert [arrays[0].shape for arrays in pool.map(idx.load, [name] * 2)] == [(5, 2, 2)] * 2
    assert sorted(asked) == sorted(FILES)


@pytest.mark.parametrize("layout", [".", "MNIST/raw"])
@pytest.mark.parametrize("packed", [True, False])
def test_files_on_disk_are_read_in_place_and_a_truncated_one_is_named(mirrors, tmp_path, layout, packed):
    asked = mirrors("refusing")
    (tmp_path / layout).mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        path = tmp_path / layout / (name if packed else name.removesuffix(".gz"))
        path.write_bytes(content if packed else gzip.decompress(content))
    before = set(tmp_path.rglob("*"))
    assert len(idx.load("mnist")) == 4
    assert not asked
    assert set(tmp_path.rglob("*")) == before
    with pytest.raises(InputError, match="kmnist is not in"):
        idx.load("kmnist")  # The same file names, which must not pass for it.
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match=f"{path.name} is truncated"):
        idx.load("mnist")


def test_real_mnist_has_the_official_test_split(mnist):
    assert [len(split.labels) for split in mnist.splits.values()] == [50_000, 10_000, 10_000]
    assert mnist.splits["test"].labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert mnist.shape == (1, 28, 28)
