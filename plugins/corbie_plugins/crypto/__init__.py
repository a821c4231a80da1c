"""Hashes, signs, encrypts and encodes data, and makes random values.

```js
return [crypto.hash("abc", { algorithm: "sha1" }), crypto.encode("tide", { as: "hex" })]
// output: ["a9993e364706816aba3e25717850c26c9cd0d89d", "74696465"]
```

A key is text, bytes or a handle to a secret. What a key produces can travel anywhere, so a secret
used as one needs the entry `secret:NAME@*`. Nothing else here needs a permission, and the data
itself can never be a handle.

```js
const key = crypto.random(32, { as: "bytes" })
const sealed = crypto.encrypt({ pin: 1234 }, { key })
return crypto.decrypt(sealed, { key, as: "json" })
// output: {"pin": 1234}
```

The same object has Node's `createHash`, `randomUUID`, `subtle` and more: see
[Node's API](../node.md#crypto).
"""

import binascii
import os
from typing import Annotated, Literal

from corbie.plugin import contents
from corbie.plugin.api import (
    MIB,
    BadInput,
    Between,
    Blob,
    Contents,
    Context,
    Doc,
    Formed,
    Plugin,
    Secret,
    WholeForm,
    check_whole,
    to_bytes,
)
from corbie.plugin.api import Encoding as TextEncoding

plugin = Plugin("crypto", __doc__)

_RANDOM_BYTES_MAX = MIB
_KEY_NEEDS = ["secret:NAME@*"]
_TO_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_FROM_URL_SAFE = bytes.maketrans(b"-_+/", b"+/!!")  # The other alphabet's letters become invalid.

Key = str | bytes | Secret
Algorithm = Literal[
    "sha256", "sha512", "sha1", "md5", "sha224", "sha384", "sha3-256", "sha3-384", "sha3-512"
]
Digest = Annotated[Algorithm, Doc("the hash function")]
SignedDigest = Annotated[Algorithm | None, Doc("sha256 by default; Ed25519 takes none")]
Encoding = Annotated[
    Literal["hex", "base64", "base64url", "bytes"],
    Doc("the form of the result; base64url is not padded"),
]
Decoding = Annotated[WholeForm, Doc("the form of the result")]
CipherKey = Annotated[Key, Doc("16, 24 or 32 bytes")]


@plugin.call(errors={BadInput: "the data is too large"})
def hash(
    job: Context, data: Contents, *, algorithm: Digest = "sha256", as_: Encoding = "hex"
) -> str | bytes:
    """The data's hash."""
    import hashlib

    return _encoded(job, hashlib.new(_in_hashlib(algorithm), data.read()).digest(), as_)


@plugin.call(errors={BadInput: "the key is empty"}, needs=_KEY_NEEDS)
def hmac(
    job: Context,
    data: Contents,
    *,
    key: Annotated[Key, Doc("the shared key")],
    algorithm: Digest = "sha256",
    as_: Encoding = "hex",
) -> str | bytes:
    """The data's keyed hash."""
    from hmac import digest

    if not (shared := _key_bytes(job, key)):
        raise BadInput("the key is empty")
    return _encoded(job, digest(shared, data.read(), _in_hashlib(algorithm)), as_)


@plugin.call(errors={BadInput: "the number is out of range"})
def random(
    job: Context, n: Annotated[int, Between(1, _RANDOM_BYTES_MAX)], *, as_: Encoding = "hex"
) -> str | bytes:
    """`n` random bytes, fit for a key."""
    return _encoded(job, os.urandom(n), as_)


@plugin.call()
def uuid() -> str:
    """A random UUID, of version 4."""
    from uuid import uuid4

    return str(uuid4())


@plugin.call(errors={BadInput: "the key cannot be read or used"}, needs=_KEY_NEEDS)
def sign(
    job: Context,
    data: Contents,
    *,
    key: Annotated[Key, Doc("an RSA, EC or Ed25519 private key, as unencrypted PEM")],
    algorithm: SignedDigest = None,
    as_: Encoding = "bytes",
) -> str | bytes:
    """The data's signature: PKCS #1 v1.5 with an RSA key, and DER with an EC key."""
    from corbie_plugins.crypto import _keys

    return _encoded(job, _keys.sign(data.read(), _key_bytes(job, key), algorithm), as_)


@plugin.call(errors={BadInput: "the key cannot be read or used"}, needs=_KEY_NEEDS)
def verify(
    job: Context,
    data: Contents,
    *,
    key: Annotated[Key, Doc("a public key, as PEM")],
    signature: Annotated[bytes, Doc("as `sign` gives it")],
    algorithm: SignedDigest = None,
) -> bool:
    """Whether the signature is the key's, for this data."""
    from corbie_plugins.crypto import _keys

    return _keys.verify(data.read(), _key_bytes(job, key), signature, algorithm)


@plugin.call(errors={BadInput: "the key has another length"}, needs=_KEY_NEEDS)
def encrypt(
    job: Context, data: Contents, *, key: CipherKey, as_: Encoding = "bytes"
) -> str | bytes:
    """The data under AES-GCM: a random nonce of 12 bytes, the ciphertext, and a tag of 16."""
    from corbie_plugins.crypto import _keys

    return _encoded(job, _keys.encrypt(data.read(), _key_bytes(job, key)), as_)


@plugin.call(errors={BadInput: "the key is wrong, or the data was altered"}, needs=_KEY_NEEDS)
def decrypt(
    job: Context,
    data: bytes | Blob,
    *,
    key: CipherKey,
    as_: Decoding = "bytes",
    encoding: TextEncoding = None,
) -> Formed:
    """What `encrypt` was given."""
    from corbie_plugins.crypto import _keys

    plain = _keys.decrypt(Contents(job, data).read(), _key_bytes(job, key))
    return contents.decode(job, plain, as_, encoding=encoding)


@plugin.call(errors={BadInput: "the data or the result is too large"})
def encode(job: Context, data: Contents, *, as_: Encoding = "base64") -> str | bytes:
    """The data as base64 or hex."""
    return _encoded(job, data.read(), as_)


@plugin.call(errors={BadInput: "the text is not in that encoding"})
def decode(
    job: Context,
    text: str,
    *,
    from_: Annotated[Literal["base64", "base64url", "hex"], Doc("the text's encoding")] = "base64",
    as_: Decoding = "bytes",
    encoding: TextEncoding = None,
) -> Formed:
    """What base64 or hex text stands for. Line breaks are ignored, and padding is optional."""
    letters = text.encode().translate(_FROM_URL_SAFE if from_ == "base64url" else None, b"\r\n")
    try:
        if from_ == "hex":
            data = binascii.a2b_hex(letters)
        else:
            data = binascii.a2b_base64(letters + b"=" * (-len(letters) % 4), strict_mode=True)
    except binascii.Error as error:
        raise BadInput(f"the text is not {from_}: {str(error).lower()}") from None
    return contents.decode(job, data, as_, encoding=encoding)


def _in_hashlib(algorithm: Algorithm) -> str:
    return algorithm.replace("-", "_")


def _key_bytes(job: Context, key: Key) -> bytes:
    return key if isinstance(key, bytes) else to_bytes(job.reveal_to_compute(key))


def _encoded(job: Context, data: bytes, encoding: Encoding) -> str | bytes:
    if encoding == "hex":
        data = binascii.b2a_hex(data)
    elif encoding != "bytes":
        data = binascii.b2a_base64(data, newline=False)
    if encoding == "base64url":
        data = data.translate(_TO_URL_SAFE, b"=")
    check_whole(len(data))
    job.borrow(len(data))
    return data if encoding == "bytes" else data.decode()
