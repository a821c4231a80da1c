"""Secrets at rest: AES-GCM under a key that is kept in a private file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from corbie.blobs.store import sync_directory
from corbie.core.encoding import pack, unpack
from corbie.core.errors import StoreError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_KEY_BYTES = 32
_NONCE_BYTES = 12


def key_file_in(directory: Path) -> Path:
    """The key file of the store in `directory`, unless `CORBIE_KEY_FILE` names another."""
    return Path(os.path.realpath(os.environ.get("CORBIE_KEY_FILE") or directory / "key"))


class Vault:
    """The key file is made when it is first needed. With none, nothing is encrypted: that is for
    a store that lives only in memory."""

    def __init__(self, key_file: Path | None) -> None:
        self._key_file = key_file
        self._cipher: AESGCM | None = None

    def seal(self, secrets: dict[str, str], owner: str) -> bytes:
        """Only `open` with the same `owner` reads the result."""
        if self._key_file is None:
            return pack(secrets)
        if self._cipher is None and not self._key_file.exists():
            _make_key(self._key_file)
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._key().encrypt(nonce, pack(secrets), owner.encode())

    def open(self, sealed: bytes, owner: str) -> dict[str, str]:
        if self._key_file is None:
            return dict(unpack(sealed))
        from cryptography.exceptions import InvalidTag

        nonce, body = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        try:
            return dict(unpack(self._key().decrypt(nonce, body, owner.encode())))
        except InvalidTag:
            raise StoreError(
                f"{self._key_file} is not the key that this secret was stored with;"
                " name the right file in CORBIE_KEY_FILE"
            ) from None

    def _key(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if self._cipher is None:
            assert self._key_file
            try:
                self._cipher = AESGCM(bytes.fromhex(self._key_file.read_text()))
            except OSError as error:
                raise StoreError(
                    f"cannot read the key {self._key_file}: {error.strerror}"
                ) from None
            except ValueError:
                raise StoreError(f"the key {self._key_file} must hold 64 hex digits") from None
        return self._cipher


def _make_key(path: Path) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.touch(mode=0o600)
        with open(draft, "w") as file:
            print(os.urandom(_KEY_BYTES).hex(), file=file, flush=True)
            os.fsync(file.fileno())
        with suppress(FileExistsError):  # Of two processes that race, the first one's key stays.
            os.link(draft, path)
        draft.unlink()
        sync_directory(path.parent)
    except OSError as error:
        raise StoreError(f"cannot make the key {path}: {error.strerror}") from None
