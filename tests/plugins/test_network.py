import socket
import subprocess
import sys
import threading

import pytest

from corbie.core.errors import Denied
from tests.support.site import serve


@pytest.fixture
def resolver(monkeypatch):
    """Maps a name to a list of answers, one for each lookup."""
    answers = {}

    def getaddrinfo(name, *_, **__):
        if not answers.get(name):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (a, 0)) for a in answers[name].pop(0)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return answers


@pytest.fixture(scope="module")
def tls_site():
    with serve(tls=True) as server:
        yield server


def test_the_checked_address_is_the_one_connected_to(new_job, site, resolver):
    resolver["shop.test"] = [["127.0.0.1"], ["127.0.0.2"]]
    job = new_job("net:shop.test")
    reply = job("http.get", f"http://SHOP.test.:{site.port}/echo", as_="json")
    assert reply["body"]["headers"]["host"] == f"shop.test:{site.port}"
    assert resolver["shop.test"] == [["127.0.0.2"]]
    assert job.used == [f"net:shop.test:{site.port}"]


def test_the_next_address_is_tried(new_job, site, resolver):
    resolver["shop.test"] = [["127.0.0.2", "127.0.0.1"]]
    assert new_job("net:shop.test")("http.get", f"http://shop.test:{site.port}/")["status"] == 200


def test_a_denied_address_is_never_dialled(new_job, site, resolver):
    resolver["shop.test"] = [["127.0.0.1"]]
    before = site.connections
    with pytest.raises(Denied):
        new_job("net:shop.test", deny=["net:127.*"])("http.get", f"http://shop.test:{site.port}/")
    assert site.connections == before


def test_a_refused_name_is_not_looked_up(new_job, resolver):
    resolver["shop.test"] = [["127.0.0.1"]]
    with pytest.raises(Denied):
        new_job("net:other.test")("http.get", "http://shop.test/")
    assert resolver["shop.test"]


def test_an_unknown_name(new_job, resolver):
    job = new_job("net:gone.test", secrets={"K": "plum-plum-plum"})
    assert job.error("http.get", "http://gone.test/").startswith("not_found")
    with pytest.raises(Denied):
        job("http.get", "http://gone.test/", headers={"K": job.secret("K")})


def test_the_deadline_covers_the_lookup(new_job, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait() and [])
    error = new_job("net:slow.test").error("http.get", "http://slow.test/", timeout=0.05)
    released.set()
    assert error.startswith("timeout")


@pytest.mark.parametrize(("scheme", "size"), [("https", 1), ("http", 32 << 20)])
def test_the_deadline_covers_the_handshake_and_the_upload(job, scheme, size):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}/"
        assert job.error("http.post", url, body=bytes(size), timeout=0.2).startswith("timeout")


def test_a_closed_port(job):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = job.error("http.get", f"http://127.0.0.1:{unused.getsockname()[1]}/")
    assert error.startswith("refused: cannot connect")


def test_connections_are_reused_within_a_job_only(new_job, site):
    before = site.connections
    for job in (new_job("network"), new_job("network")):
        for _ in range(3):
            job("http.get", f"{site.url}/hops?left=2")
    assert site.connections == before + 2


def test_only_a_read_is_repeated_when_a_kept_connection_dies(new_job, site):
    job = new_job("network")
    job("http.get", f"{site.url}/once")
    assert job("http.get", f"{site.url}/once")["body"] == "once"
    before = len(site.requests)
    assert job.error("http.post", f"{site.url}/echo").startswith("refused")
    assert len(site.requests) == before + 1


def test_trust_holds_for_one_call(job, tls_site):
    assert job("http.get", tls_site.url, trust=f"# é\n{tls_site.authority}")["status"] == 200
    assert "certificate is not trusted" in job.error("http.get", tls_site.url)


def test_the_host_name_is_verified(new_job, tls_site, resolver):
    resolver["shop.test"] = [["127.0.0.1"]]
    url = f"https://shop.test:{tls_site.port}/"
    assert "mismatch" in new_job("network").error("http.get", url, trust=tls_site.authority)


@pytest.mark.parametrize(
    "trust", ["", "words", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"]
)
def test_unreadable_trust(job, tls_site, trust):
    for given in (trust, *([tls_site.authority + trust] if "BEGIN" in trust else [])):
        assert job.error("http.get", tls_site.url, trust=given).startswith("bad_input")


def test_the_variable_sets_the_roots_and_proxies_are_ignored(
    new_job, tls_site, other_site, tmp_path, monkeypatch
):
    (tmp_path / "roots.pem").write_text(tls_site.authority)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    monkeypatch.setenv("HTTPS_PROXY", other_site.url)
    job = new_job("network", "secret:K@net:127.0.0.1", secrets={"K": "plum-plum-plum"})
    job("http.get", tls_site.url, headers={"Key": job.secret("K")})
    assert tls_site.requests[-1].headers["key"] == "plum-plum-plum"
    assert other_site.connections == 0


def test_preloading_leaves_no_thread():
    code = (
        "import os, sys, corbie.jobs.template.main as t; t.load_network();"
        "print(len(os.listdir('/proc/self/task')), 'corbie_plugins.http' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 True\n"
