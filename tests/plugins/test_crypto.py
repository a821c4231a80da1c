import uuid

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

RSA = rsa.generate_private_key(65537, 2048)
EC = ec.generate_private_key(ec.SECP256R1())
ED = ed25519.Ed25519PrivateKey.generate()
PKCS8, TRADITIONAL = pem.PrivateFormat.PKCS8, pem.PrivateFormat.TraditionalOpenSSL


def private(key, format=PKCS8, password=None):
    lock = pem.BestAvailableEncryption(password) if password else pem.NoEncryption()
    return key.private_bytes(pem.Encoding.PEM, format, lock).decode()


def public(key):
    return key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)


@pytest.mark.parametrize(
    ("call", "first", "options", "result"),
    [
        ("hash", "abc", {"algorithm": "md5"}, "900150983cd24fb0d6963f7d28e17f72"),
        ("hash", b"", {"as": "base64url"}, "47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU"),
        (
            "hmac",
            "what do ya want for nothing?",
            {"key": "Jefe", "algorithm": "sha1"},
            "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79",
        ),
        ("encode", {"a": 1}, {}, "eyJhIjoxfQ=="),
        ("decode", "eyJh\r\nIjoxfQ==\n", {"as": "json"}, {"a": 1}),
        ("decode", "-_8", {"from": "base64url"}, b"\xfb\xff"),
        ("decode", "C3a9", {"from": "hex", "as": "text"}, "é"),
    ],
)
def test_known_values(job, call, first, options, result):
    assert job(f"crypto.{call}", first, **options) == result


def test_random_values(job):
    assert len({job("crypto.random", 16) for _ in range(3)}) == 3
    assert len(job("crypto.random", 5, as_="bytes")) == 5
    assert uuid.UUID(job("crypto.uuid")).version == 4


@pytest.mark.parametrize(
    ("key", "format", "scheme"),
    [
        (RSA, PKCS8, (padding.PKCS1v15(), hashes.SHA256())),
        (RSA, TRADITIONAL, (padding.PKCS1v15(), hashes.SHA256())),
        (EC, TRADITIONAL, (ec.ECDSA(hashes.SHA256()),)),
        (ED, PKCS8, ()),
    ],
)
def test_signatures(job, key, format, scheme):
    signature = job("crypto.sign", "tide", key=private(key, format).replace("\n", "\r\n"))
    key.public_key().verify(signature, b"tide", *scheme)
    for data, given, is_right in (("tide", signature, 1), ("tidy", signature, 0), ("tide", b"", 0)):
        assert job("crypto.verify", data, key=public(key), signature=given) is bool(is_right)


def test_the_sealed_form(job):
    sealed = job("crypto.encrypt", "tide", key="k" * 24)
    assert AESGCM(b"k" * 24).decrypt(sealed[:12], sealed[12:], None) == b"tide"
    assert sealed != job("crypto.encrypt", "tide", key="k" * 24)
    assert job("crypto.decrypt", job.blobs.make_bytes(sealed, "x/y"), key=b"k" * 24) == b"tide"


@pytest.mark.parametrize(
    ("call", "first", "options"),
    [
        ("hmac", "a", {"key": ""}),
        *[("random", n, {}) for n in (0, 1.5, 2**20 + 1)],
        ("sign", "a", {"key": "words"}),
        ("sign", "a", {"key": private(EC, password=b"word")}),
        ("sign", "a", {"key": private(ED), "algorithm": "sha256"}),
        ("sign", "a", {"key": private(x25519.X25519PrivateKey.generate())}),
        ("verify", "a", {"key": private(EC), "signature": b""}),
        ("verify", "a", {"key": public(EC), "signature": "00"}),
        ("encrypt", "a", {"key": "short"}),
        *[("decrypt", data, {"key": "k" * 16}) for data in (b"", bytes(40), "text")],
        *[("decode", text, {}) for text in ("a", "!!!!", "-_8=", "é", "YQ==YQ==")],
        ("decode", "+/8", {"from": "base64url"}),
        ("decode", "abc", {"from": "hex"}),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_bad_input(job, call, first, options):
    assert job.error(f"crypto.{call}", first, **options).startswith("bad_input")
