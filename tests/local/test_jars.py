"""Fetching, from a Maven repository on loopback."""

import hashlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from jgo.maven import _core

from ode.errors import UserError
from ode.local.jars import cached_jars
from tests.support.kafka import free_port

JAR = b"the bytes of a jar" * 10_000
PINNED = {"org.example:part:1.0": hashlib.sha256(JAR).hexdigest()}


class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/org/example/part/1.0/part-1.0.jar":
            self.send_error(404)
            return
        self.server.downloads += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.jar[:100])
        self.server.halfway.wait(30)
        self.wfile.write(self.server.jar[100:])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("M2_REPO", str(tmp_path / "m2"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        server.jar, server.downloads, server.halfway = JAR, 0, threading.Barrier(1)
        monkeypatch.setattr(_core, "DEFAULT_REMOTE_REPOS", {"test": f"http://127.0.0.1:{server.server_port}"})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_jar_is_fetched_once_and_only_then_is_there_a_message(repository, capsys):
    [path] = cached_jars(PINNED)
    assert path.read_bytes() == JAR
    assert "Fetching Apache Kafka" in capsys.readouterr().err
    assert cached_jars(PINNED) == [path]
    assert repository.downloads == 1
    assert capsys.readouterr() == ("", "")


def test_a_damaged_jar_in_the_cache_is_replaced():
    [path] = cached_jars(PINNED)
    path.write_bytes(JAR[:-1])
    assert cached_jars(PINNED)[0].read_bytes() == JAR


def test_a_download_with_another_checksum_is_refused_and_not_kept(repository, tmp_path):
    repository.jar = JAR + b"!"
    with pytest.raises(UserError, match=r"org\.example:part:1\.0 does not match"):
        cached_jars(PINNED)
    assert list((tmp_path / "cache/ode/jars").iterdir()) == []


def test_two_fetches_at_once_both_get_the_whole_jar(repository):
    repository.halfway = threading.Barrier(2)
    with ThreadPoolExecutor() as pool:
        [first], [second] = pool.map(cached_jars, [PINNED, PINNED])
    assert repository.downloads == 2
    assert first.read_bytes() == JAR
    assert list(first.parent.iterdir()) == [second]


def test_a_copy_in_the_users_maven_repository_needs_no_network(repository, tmp_path):
    copy = tmp_path / "m2/org/example/part/1.0/part-1.0.jar"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(JAR)
    assert cached_jars(PINNED)[0].read_bytes() == copy.read_bytes()
    assert repository.downloads == 0


def test_an_unreachable_repository_says_what_to_do(monkeypatch):
    monkeypatch.setattr(_core, "DEFAULT_REMOTE_REPOS", {"test": f"http://127.0.0.1:{free_port()}"})
    with pytest.raises(UserError, match=r"could not fetch .* check the network"):
        cached_jars(PINNED)


def test_a_missing_extra_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jgo", None)
    with pytest.raises(UserError, match="install the `broker` extra"):
        cached_jars(PINNED)
    assert capsys.readouterr().err == ""
