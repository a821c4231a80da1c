"""The calls of `crypto` that need the `cryptography` library, which is slow to load."""

import os
from collections.abc import Callable
from typing import Any

from cryptography.exceptions import InvalidSignature, InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from corbie.plugin.api import BadInput

_NONCE_BYTES, _TAG_BYTES = 12, 16
_HASHES: dict[str, Callable[[], hashes.HashAlgorithm]] = {
    "sha256": hashes.SHA256,
    "sha512": hashes.SHA512,
    "sha1": hashes.SHA1,
    "md5": hashes.MD5,
    "sha224": hashes.SHA224,
    "sha384": hashes.SHA384,
    "sha3-256": hashes.SHA3_256,
    "sha3-384": hashes.SHA3_384,
    "sha3-512": hashes.SHA3_512,
}


def sign(data: bytes, pem: bytes, algorithm: str | None) -> bytes:
    try:
        key: Any = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise BadInput("the key must be a private key in PEM, without a password") from None
    scheme = _scheme(key.public_key(), algorithm)
    try:
        signature: bytes = key.sign(data, *scheme)
    except (ValueError, UnsupportedAlgorithm):
        raise BadInput("this key cannot sign with this algorithm") from None
    return signature


def verify(data: bytes, pem: bytes, signature: bytes, algorithm: str | None) -> bool:
    try:
        key: Any = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        raise BadInput("the key must be a public key in PEM") from None
    scheme = _scheme(key, algorithm)
    try:
        key.verify(signature, data, *scheme)
    except InvalidSignature:
        return False
    except (ValueError, UnsupportedAlgorithm):
        raise BadInput("this key cannot verify with this algorithm") from None
    return True


def encrypt(data: bytes, key: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(key).encrypt(nonce, data, None)


def decrypt(data: bytes, key: bytes) -> bytes:
    cipher = _cipher(key)
    if len(data) < _NONCE_BYTES + _TAG_BYTES:
        raise BadInput("the data is too short to have come from crypto.encrypt")
    try:
        return cipher.decrypt(data[:_NONCE_BYTES], memoryview(data)[_NONCE_BYTES:], None)
    except InvalidTag:
        raise BadInput("the key is wrong, or the data was altered") from None


def _scheme(public_key: object, algorithm: str | None) -> tuple[object, ...]:
    """What the key's `sign` and `verify` take after the data."""
    digest = _HASHES[algorithm or "sha256"]()
    if isinstance(public_key, rsa.RSAPublicKey):
        return padding.PKCS1v15(), digest
    if isinstance(public_key, ec.EllipticCurvePublicKey):
        return (ec.ECDSA(digest),)
    if not isinstance(public_key, ed25519.Ed25519PublicKey):
        raise BadInput("the key must be an RSA, EC or Ed25519 key")
    if algorithm:
        raise BadInput("an Ed25519 key takes no algorithm; leave it out")
    return ()


def _cipher(key: bytes) -> AESGCM:
    if len(key) not in (16, 24, 32):
        raise BadInput("the key must be 16, 24 or 32 bytes long")
    return AESGCM(key)
