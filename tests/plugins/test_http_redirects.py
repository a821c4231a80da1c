import socket
from urllib.parse import urlencode

import pytest

from tests.support.site import serve

EXPIRING = "a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT"


def redirect(origin, to, *cookies):
    return f"{origin}/redirect?{urlencode({'to': to, 'cookie': cookies}, doseq=True)}"


@pytest.fixture
def every_name_is_loopback(monkeypatch):
    answer = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answer)


@pytest.mark.parametrize("status", [201, 300, 304, 305, 306, 399])
def test_a_location_alone_is_no_redirect(job, site, status):
    assert job("http.get", f"{site.url}/redirect?to=/echo&status={status}")["status"] == status


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_head_stays_head(job, site, status):
    reply = job("http.head", f"{site.url}/redirect?to=/echo&status={status}", as_="json")
    assert (site.requests[-1][:2], reply["body"]) == (("HEAD", "/echo"), None)


@pytest.mark.parametrize(
    ("location", "target"),
    [
        ("echo//a/../b#part", "/echo//b"),
        ("\\echo\\a", "/echo/a"),
        ("http:echo?", "/echo?"),
        ("//@A@/echo/a b", "/echo/a%20b"),
        ("/echo/caf\xe9", "/echo/caf%E9"),  # The site sends Latin-1.
        ("/echo/caf\xc3\xa9", "/echo/caf%C3%A9"),
    ],
)
def test_a_location_is_resolved_as_in_a_browser(job, site, location, target):
    reply = job("http.get", redirect(site.url, location.replace("@A@", site.address)))
    assert (reply["url"], site.requests[-1].target) == (site.url + target, target)


def test_two_locations(job, site):
    url = f"{site.url}/reply?status=302&header=Location:/echo&header=Location:"
    assert job("http.get", url + "/echo")["url"] == f"{site.url}/echo"
    assert "several places" in job.error("http.get", url + "/news")


def test_set_cookie_lines_stay_apart(job, site):
    last = f"/reply?{urlencode([('header', f'Set-Cookie:{line}') for line in (EXPIRING, 'b=2')])}"
    reply = job("http.get", redirect(site.url, last, "first=0"))
    assert reply["headers"]["set-cookie"].split("\n") == [EXPIRING, "b=2"]
    assert reply["cookies"] == ["first=0", EXPIRING, "b=2"]


@pytest.mark.parametrize(
    ("setter", "line", "then", "is_sent"),
    [
        ("shop.test", EXPIRING, "shop.test", True),
        ("shop.test", "a=1", "other.test", False),
        ("shop.test", "a=1", "www.shop.test", False),
        ("www.shop.test", "a=1; Domain=shop.test", "pay.shop.test", True),
        ("www.shop.test", "a=1; Domain=.SHOP.test", "shop.test", True),
        ("www.shop.test", "a=1; Domain=shop.test", "myshop.test", False),
        ("shop.test", "a=1; Domain=other.test", "other.test", False),
        ("shop.test", "a=1; Domain=test", "other.test", False),
        ("shop.co.zz", "a=1; Domain=co.zz", "other.co.zz", False),
        ("wiki", "a=1", "wiki", True),
        ("wiki", "a=1; Domain=wiki", "wiki", True),
        ("wiki", "a=1", "wiki.local", False),
        ("127.0.0.1", "a=1; Domain=127.0.0.1", "127.0.0.1", True),
        ("127.0.0.1", "a=1; Domain=0.0.1", "127.0.0.1", False),
        ("shop.test", "a=1; Path=/echo", "shop.test", True),
        ("shop.test", "a=1; Path=/ech", "shop.test", False),
        ("shop.test", "a=1; Secure", "shop.test", False),
        ("shop.test", "a=1; Max-Age=0", "shop.test", False),
    ],
)
def test_where_a_cookie_goes(new_job, site, every_name_is_loopback, setter, line, then, is_sent):
    url = redirect(f"http://{setter}:{site.port}", f"http://{then}:{site.port}/echo/x", line)
    reply = new_job(f"net:{setter}", f"net:{then}")("http.get", url)
    assert site.requests[-1].headers.get("cookie") == ("a=1" if is_sent else None)
    assert reply["cookies"] == ([line] if setter == then else [])


def test_a_secure_cookie_goes_over_tls_and_lasts_one_call(job):
    with serve(tls=True) as site:
        job("http.post", redirect(site.url, "/echo", "a=1; Secure"), trust=site.authority)
        job("http.get", f"{site.url}/echo", trust=site.authority)
    assert [seen.headers.get("cookie") for seen in site.requests] == [None, "a=1", None]


def test_a_redirect_updates_the_scripts_own_cookies(job, site):
    url = redirect(site.url, "/echo", "old=new", "gone=; Max-Age=0", "kept=no; Path=/elsewhere")
    job("http.get", url, headers={"cookie": "old=1; kept=2; gone=3"})
    assert site.requests[-1].headers["cookie"] == "kept=2; old=new"


def test_what_is_left_of_a_secret_cookie_header_is_masked(new_job, site):
    job = new_job("net:127.0.0.1", "secret:K@*", secrets={"K": "a=1; id=plum-plum"})
    url, headers = redirect(site.url, "/echo", "a=2"), {"Cookie": job.secret("K")}
    reply = job("http.get", url, headers=headers, as_="json")
    assert site.requests[-1].headers["cookie"] == "id=plum-plum; a=2"
    assert reply["body"]["headers"]["cookie"] == "[secret K]; a=2"


def test_a_cookie_that_echoes_a_secret_stays_with_its_origin(new_job, site, other_site):
    entry = f"secret:K@net.unencrypted:{site.address}"
    job = new_job("net:127.0.0.1", entry, secrets={"K": "plum-plum-plum"})
    query = {"cookie": [job.call("secrets", "text", ["id=", job.secret("K")]), "b=2"]}
    job("http.get", redirect(site.url, "/echo"), query=query)
    job("http.get", redirect(site.url, f"{other_site.url}/echo"), query=query)
    assert site.requests[-1].target.startswith("/redirect")
    assert site.requests[-2].headers["cookie"] == "id=plum-plum-plum; b=2"
    assert other_site.requests[-1].headers["cookie"] == "b=2"
