"""`fetch_files` through huggingface_hub itself, with a mock transport in place of the network."""

import errno
import hashlib
import os

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import constants, file_download
from huggingface_hub.utils import _http

from prism_resources.errors import SettingError
from prism_resources.model import download_errors
from prism_resources.model.source import CONFIG_GLOBS, WEIGHT_GLOBS, fetch_files

MODEL, COMMIT = "lab/model", "a" * 40
FILES = ("config.json", "chat_template.jinja", "model.safetensors")
OUTAGES = {
    "proxy refused": httpx2.ProxyError("407 Proxy Authentication Required"),
    "unreachable": httpx2.ConnectError("[Errno 111] Connection refused"),
    r"unavailable \(HTTP 503": httpx2.Response(503),
}
CLIENT_ERRORS = {
    "no such repository": httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"}),
    "no such revision": httpx2.Response(404, headers={"X-Error-Code": "RevisionNotFound"}),
    "is gated": httpx2.Response(403, headers={"X-Error-Code": "GatedRepo"}),
}


class MockHub:
    def __init__(self):
        self.failure, self.request_count = None, 0

    def handle_request(self, request):
        self.request_count += 1
        if isinstance(self.failure, Exception):
            raise self.failure
        if self.failure:
            return self.failure
        path = request.url.path
        if "/tree/" in path:
            tree = [{"type": "file", "path": name, "size": 2, "oid": COMMIT} for name in FILES]
            return httpx2.Response(200, json=tree)
        if "/api/" in path:
            return httpx2.Response(200, json={"id": MODEL, "sha": COMMIT})
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(path.encode()).hexdigest()}
        return httpx2.Response(200, headers=headers, content=b"{}")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = MockHub()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(download_errors, "getproxies", dict)
    monkeypatch.setattr(_http.time, "sleep", lambda _: None)
    transport = httpx2.MockTransport(hub.handle_request)
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=transport))
    yield hub
    huggingface_hub.set_client_factory(_http.default_client_factory)


@pytest.mark.parametrize("message", OUTAGES)
def test_a_cached_model_loads_during_an_outage(hub, message):
    expected = fetch_files(MODEL, None, CONFIG_GLOBS + WEIGHT_GLOBS)
    hub.failure, hub.request_count = OUTAGES[message], 0
    assert fetch_files(MODEL, COMMIT, CONFIG_GLOBS + WEIGHT_GLOBS) == expected
    assert hub.request_count == 0
    assert fetch_files(MODEL, None, CONFIG_GLOBS + WEIGHT_GLOBS) == expected


@pytest.mark.parametrize("message", OUTAGES | CLIENT_ERRORS)
def test_each_failure_has_a_distinct_message(hub, message):
    hub.failure = (OUTAGES | CLIENT_ERRORS)[message]
    with pytest.raises(SettingError, match=message):
        fetch_files(MODEL, "v1", CONFIG_GLOBS)


@pytest.mark.parametrize("name", ["model.safetensors", "chat_template.jinja"])
def test_an_incomplete_cache_names_the_missing_file(hub, name):
    (fetch_files(MODEL, None, CONFIG_GLOBS + WEIGHT_GLOBS) / name).unlink()
    hub.failure = OUTAGES["proxy refused"]
    with pytest.raises(SettingError, match=f"cached copy lacks {name}. The proxy refused"):
        fetch_files(MODEL, COMMIT, CONFIG_GLOBS + WEIGHT_GLOBS)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "is full"),
        (OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)), "over quota"),
        (RuntimeError("I/O error: No space left on device (os error 28)"), "is full"),
        (OSError(errno.EROFS, os.strerror(errno.EROFS)), "not writable"),
    ],
)
def test_a_failed_write_names_the_cache(hub, monkeypatch, tmp_path, error, message):
    def fail_download(*_args, **_options):
        raise error

    monkeypatch.setattr(file_download, "http_get", fail_download)
    with pytest.raises(SettingError, match=f"{tmp_path} .*{message}"):
        fetch_files(MODEL, None, CONFIG_GLOBS)
