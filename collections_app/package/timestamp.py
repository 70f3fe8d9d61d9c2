"""RFC 3161 timestamps: an authority's signed word on when the payload's manifest existed.

The answer is a tag file, so the package's own signature covers it like any other.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import rfc3161_client as rfc3161
from cryptography.x509 import Certificate

from collections_app.package import bag
from collections_app.package.errors import Damaged, one_line

SHA256 = "2.16.840.1.101.3.4.2.1"
UNREADABLE = (ValueError, TypeError, rfc3161.VerificationError)


class NoTimestamp(Exception):
    """The authority's answer is not the timestamp that was asked for."""


@dataclass(frozen=True)
class Timestamp:
    at: datetime
    trusted: bool  # false when no authority's certificate was given to check it with


def obtain(sha256: str, ask: Callable[[bytes], bytes]) -> bytes:
    """A timestamp of what has this hash. `ask` takes a query to the authority."""
    # The library hashes whole bytes, and a manifest may not fit in memory, so its hash is put in.
    request = rfc3161.TimestampRequestBuilder(b"-", rfc3161.HashAlgorithm.SHA256).build()
    answer = ask(request.as_bytes().replace(hashlib.sha256(b"-").digest(), bytes.fromhex(sha256)))
    try:
        if _read(answer, sha256).tst_info.nonce != request.nonce:
            raise ValueError("it answers another request")
    except UNREADABLE as error:
        raise NoTimestamp(f"Its answer cannot be used: {one_line(str(error))}.") from None
    return answer


def check(answer: bytes, sha256: str, authorities: Sequence[Certificate]) -> Timestamp:
    """Certificates need to have been valid only when the timestamp was made."""
    try:
        response = _read(answer, sha256)
        if authorities:
            verifier = rfc3161.VerifierBuilder(roots=list(authorities)).build()
            verifier.verify(response, bytes.fromhex(sha256))
    except rfc3161.VerificationError as error:
        raise Damaged(f"{bag.TIMESTAMP} is not from an authority that you gave. {error}") from None
    except UNREADABLE as error:
        raise Damaged(f"{bag.TIMESTAMP} is no timestamp of {bag.MANIFEST}: {error}.") from None
    return Timestamp(response.tst_info.gen_time, trusted=bool(authorities))


def _read(answer: bytes, sha256: str) -> rfc3161.TimeStampResponse:
    response = rfc3161.decode_timestamp_response(answer)
    if response.status != rfc3161.PKIStatus.GRANTED:
        raise ValueError(f"it is a refusal ({' '.join(response.status_string) or response.status})")
    imprint = response.tst_info.message_imprint
    if (imprint.hash_algorithm.dotted_string, imprint.message.hex()) != (SHA256, sha256):
        raise ValueError("it is for other data")
    return response
