"""From secrets to keys and masks: X25519, HKDF and AES-GCM."""

import os

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedkeys.broker.protocol.errors import ProtocolError, Refusal

_NONCE_BYTES = 12


class Mask(msgspec.Struct, frozen=True):
    """A secret that stands for a whole vector of random numbers."""

    seed: bytes
    subtract: bool = False

    def opposite(self) -> "Mask":
        return Mask(self.seed, not self.subtract)


class KeyPair:
    def __init__(self, secret: bytes) -> None:
        self._private = X25519PrivateKey.from_private_bytes(secret)
        self.public = self._private.public_key().public_bytes_raw()

    def agree(self, public: bytes, purpose: str = "channel") -> bytes:
        try:
            return _derive(self._private.exchange(X25519PublicKey.from_public_bytes(public)), purpose)
        except ValueError as error:
            raise ProtocolError(Refusal.MALFORMED, "an unusable public key") from error

    def mask(self, seat: int, neighbour: int, public: bytes) -> Mask:
        """Derive the mask for a neighbour, who works out the opposite one."""
        return Mask(self.agree(public, f"mask {min(seat, neighbour)} {max(seat, neighbour)}"), seat > neighbour)


def own_mask(secret: bytes) -> Mask:
    return Mask(_derive(secret, "own mask"))


def commitment(secret: bytes) -> bytes:
    return _derive(secret, "commitment", 32)


def encrypt(key: bytes, sender: int, receiver: int, data: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, b"%d to %d" % (sender, receiver))


def decrypt(key: bytes, sender: int, receiver: int, sealed: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], b"%d to %d" % (sender, receiver))
    except (InvalidTag, ValueError) as error:
        raise ProtocolError(Refusal.MALFORMED, "shares that don't decrypt") from error


def _derive(secret: bytes, purpose: str, length: int = 16) -> bytes:
    return HKDF(SHA256(), length, salt=None, info=f"fedkeys {purpose}".encode()).derive(secret)
