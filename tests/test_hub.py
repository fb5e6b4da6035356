"""Against a stand-in for the Hub on loopback, through the real client."""

import hashlib
import http.server
import socket
import threading

import huggingface_hub
import pytest
import torch

import rszoo


@pytest.fixture
def point_hub_at(monkeypatch, tmp_path):
    def point(port):
        template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    return point


def test_an_unreachable_hub_is_one_message(point_hub_at, cli, tints, tmp_path):
    with socket.socket() as deaf:  # bound, and never listening
        deaf.bind(("127.0.0.1", 0))
        point_hub_at(deaf.getsockname()[1])
        for model, data, repository in (
            ("rdn_cbam", tints, "timm/densenet121.tv_in1k"),
            ("rdn", "ucm", "torchgeo/ucmerced"),
        ):
            result = cli("benchmark", model, "--data", data, "--out", tmp_path / "out")
            assert result.code == 1
            assert result.err.startswith(f"Error: {repository} is not in the cache")
            assert result.err.count("\n") == 1


def test_a_published_model_loads_and_then_comes_from_the_cache(point_hub_at, backbone):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            found = self.path.startswith("/someone/tiny/")
            content = (backbone / self.path.rpartition("/")[2]).read_bytes() if found else b""
            self.send_response(200 if found else 404)
            headers = {"ETag": hashlib.sha1(content).hexdigest(), "X-Repo-Commit": "a" * 40}
            for key, value in (headers if found else {"X-Error-Code": "RepoNotFound"}).items():
                self.send_header(key, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_hub_at(server.server_port)
        first = rszoo.create_model("hf-hub:someone/tiny")
        with pytest.raises(rszoo.RszooError, match="has no someone/else"):
            rszoo.create_model("hf-hub:someone/else")
        server.shutdown()
    for model in (first, rszoo.create_model("hf-hub:someone/tiny")):
        assert torch.equal(model.fc.weight, rszoo.create_model(backbone).fc.weight)
        assert model.description.class_names == ("cat", "dog")
