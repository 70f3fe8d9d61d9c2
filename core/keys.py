"""The installation's keys, which are files and never rows.

Each kind is numbered, and the highest is current. Older ones still verify and decrypt, because
every signature and ciphertext names its key.
"""

import base64
import hashlib
import os
import secrets
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from core.signing import fingerprint
from core.storage import sync_folder

NONCE_BYTES = 12


@dataclass(frozen=True)
class Keys:
    """By name, oldest first."""

    signing: dict[str, Ed25519PrivateKey]
    encryption: dict[str, AESGCM]

    @property
    def names(self) -> list[str]:
        return [*self.signing, *self.encryption]

    @property
    def signer(self) -> Ed25519PrivateKey:
        return next(reversed(self.signing.values()))

    @property
    def public(self) -> dict[str, Ed25519PublicKey]:
        return {name: key.public_key() for name, key in self.signing.items()}


@cache
def current() -> Keys:
    keys = Keys({}, {})
    for file in sorted(settings.KEYS_DIR.glob("signing-*.pem")):
        key = serialization.load_pem_private_key(file.read_bytes(), password=None)
        assert isinstance(key, Ed25519PrivateKey), f"{file} is not an Ed25519 key"
        keys.signing[fingerprint(key.public_key())] = key
    for file in sorted(settings.KEYS_DIR.glob("encryption-*.key")):
        secret = bytes.fromhex(file.read_text())
        keys.encryption[hashlib.sha256(secret).hexdigest()[:16]] = AESGCM(secret)
    return keys


def generate_missing() -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    settings.KEYS_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    _write_once(settings.KEYS_DIR / "signing-001.pem", pem)
    _write_once(settings.KEYS_DIR / "encryption-001.key", secrets.token_hex(32).encode())
    _write_once(settings.KEYS_DIR / "session.key", secrets.token_hex(32).encode())
    current.cache_clear()


def encrypt(plain: bytes, *, owner: object) -> str:
    """`owner` is the id of the row that will hold the result. It decrypts in no other row."""
    name, key = next(reversed(current().encryption.items()))
    nonce = os.urandom(NONCE_BYTES)
    sealed = nonce + key.encrypt(nonce, plain, str(owner).encode())
    return f"{name}:{base64.b64encode(sealed).decode()}"


def decrypt(text: str, *, owner: object) -> bytes:
    name, _, encoded = text.partition(":")
    sealed = base64.b64decode(encoded)
    key = current().encryption[name]
    return key.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], str(owner).encode())


def _write_once(path: Path, content: bytes) -> None:
    if path.exists():
        return
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)
