"""Servers that refuse us, or are busy. Each is a stand-in on loopback that gives set answers."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests import harness


@contextmanager
def answering(*answers):
    """Each answer is a status and a body. The last one repeats."""
    waiting = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = waiting.pop(0) if waiting[1:] else waiting[0]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("answer", [(401, "You are not authenticated."), (403, "Permission denied")])
def test_wrong_credentials_are_refused_before_training(new_sweep, answer):
    sweep = new_sweep()
    with answering(answer) as uri:
        assert "MLFLOW_TRACKING_USERNAME" in sweep.command("sweep", sweep.file, "--tracking-uri", uri, code=2).err
    assert not sweep.root.exists()


@pytest.mark.parametrize("busy", [429, 503])
def test_get_asks_a_busy_server_again(tmp_path, busy):
    missing = json.dumps({"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "the second answer"})
    with answering((busy, "busy"), (404, missing)) as uri:
        message = harness.relvae("get", "0" * 32, "--tracking-uri", uri, "--out", tmp_path / "out", code=2).err
    assert "the second answer" in message
