import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from corbie.blobs.job import CHUNK_BYTES, JobBlobs
from corbie.core.errors import BadInput, Failed

VALUE = 'p/um "é"?>>>~ tree'


@pytest.mark.parametrize(
    "form",
    [
        VALUE,
        quote_plus(VALUE),
        quote(VALUE),
        quote(VALUE, safe=""),
        base64.b64encode(VALUE.encode()).decode(),
        base64.urlsafe_b64encode(VALUE.encode()).decode().rstrip("="),
        json.dumps(VALUE)[1:-1],
        json.dumps(VALUE, ensure_ascii=False)[1:-1],
        html.escape(VALUE),
        html.escape(html.escape(VALUE)),
        html.escape(json.dumps(VALUE)[1:-1]),
        "p&#x2F;um &#34;&eacute;&#034;?&gt;&GT;&#62;~ tree",
        "p%2fum%20%22%c3%a9%22%3f%3e%3e%3e%7e%20tree",
        r"p\/um \u0022\u00E9\u0022?\u003e\u003e\u003e~ tree",
        VALUE.encode().hex(),
        "".join(f"&#{ord(character)};" for character in VALUE),
        "".join(f"&#x{ord(character):X};" for character in VALUE),
    ],
)
def test_each_form_is_masked_in_keys_and_values(open_session, form):
    masked = open_session(secrets={"K": VALUE}).mask({form: [f"<{form}>"]})
    assert masked == {"[secret K]": ["<[secret K]>"]}


@pytest.mark.parametrize(
    ("secrets", "value", "masked"),
    [
        ({"K": "ab"}, "ab", "ab"),
        ({"K": "abc"}, ["abc", "YWJj", b"abc"], ["[secret K]", "YWJj", b"abc"]),
        ({"K": " first line\nshort\n"}, "first line, short", "[secret K], short"),
        ({"A": "abcde", "B": "defghijk"}, "abcdefghijk", "abc[secret B]"),
        ({"K": "secret"}, "a secret", "a [secret K]"),
        ({"K": "12345678"}, [12345678, 1], ["[secret K]", 1]),
        ({"K": "4938"}, [4938, 49380], ["[secret K]", 49380]),
        ({"K": "200"}, [200], [200]),
    ],
)
def test_masking_once_or_twice(open_session, secrets, value, masked):
    session = open_session(secrets=secrets)
    assert session.mask(value) == masked
    assert session.mask(masked) == masked


@pytest.mark.parametrize("lead", ["", "a", "ab", "user:"])
def test_base64_of_a_longer_text_does_not_give_the_value_back(open_session, lead):
    text = base64.b64encode(f"{lead}{VALUE}!".encode()).decode()
    masked = open_session(secrets={"K": VALUE}).mask(text)
    assert len(masked.replace("[secret K]", "")) <= 2 * len(lead) + 6


def test_a_short_secret_is_masked_when_escaped(open_session):
    assert open_session(secrets={"K": "a<b"}).mask("1 a&lt;b 2") == "1 [secret K] 2"


@pytest.mark.parametrize("data", [html.escape(VALUE).encode(), VALUE.encode("utf-16")])
def test_bytes_with_an_escaped_or_wide_secret_are_refused(open_session, data):
    with pytest.raises(Failed, match="secret K"):
        open_session(secrets={"K": VALUE}).mask(data)


def test_a_secret_across_two_chunks_of_a_blob_is_found(open_session):
    session = open_session(secrets={"K": "plum-plum"})
    with pytest.raises(Failed, match="secret K"):
        session.call("blobs", "make", ["x" * (CHUNK_BYTES - 4) + "plum-plum"])


def test_a_given_blob_cannot_be_read_in_parts_to_spell_a_secret(open_session, tmp_path):
    elsewhere = JobBlobs(str(tmp_path), None)
    blob = elsewhere.make_bytes(b"<plum-plum>" + bytes(CHUNK_BYTES), "text/plain")
    session = open_session(secrets={"K": "plum-plum"}, fetch=elsewhere.export)
    parts = [session.call("blobs", "read", [blob, {"from": at, "length": 1}]) for at in range(11)]
    assert parts == ["<", *["[secret K]"] * 9, ">"]
    with pytest.raises(Failed):
        session.call("blobs", "read", [blob, {"from": 3, "length": 1, "as": "bytes"}])
    elsewhere.close()


@pytest.mark.parametrize(
    ("secret", "text", "parsed"),
    [
        ('{"key":"plum-plum"}', '{"key":"plum-plum"}', None),
        ('{\n "key": "plum-plum"\n}\n', '[{\n "key": "plum-plum"\n}]', None),
        ("[11,22,33,44]", "[11,22,33,44]", None),
        (r"line-one\nline-two", r'["line-one\nline-two"]', ["[secret K]"]),
        ('"plum-plum"', r'["\"plum-plum\""]', ["[secret K]"]),
        ("12345678\n", "[12345678, 1]", ["[secret K]", 1]),
    ],
)
def test_parsing_json_does_not_unmask_a_secret(open_session, tmp_path, secret, text, parsed):
    (tmp_path / "f").write_text(text)
    session = open_session("disk", secrets={"K": secret})
    arguments = [f"{tmp_path}/f", {"as": "json"}]
    if parsed:
        assert session.call("fs", "read", arguments) == parsed
    else:
        with pytest.raises(BadInput, match="once the secret in it is masked"):
            session.call("fs", "read", arguments)
