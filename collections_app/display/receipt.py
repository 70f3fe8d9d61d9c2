"""receipt.pdf: a custody receipt for a human reader. Its facts come from the signed events."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.conf import settings

from collections_app import trouble
from collections_app.display import custody
from collections_app.models import CustodyEvent
from core.text import storable
from reports.formats.pdf import Code, Facts, Heading, Paragraph, Table, document

LONGEST_QUOTE = 500

PURPOSE = (
    "This lists all that had happened to the collection when the receipt was issued. A package is "
    "sealed before it is delivered, so only a receipt shows its delivery and downloads. Keep both: "
    "they would show if events were ever removed from the sender's own record."
)
CHECKING = (
    "The signature covers receipt.json, which holds each signed event and the SHA-256 of both the "
    "package and this PDF. Get the sender's fingerprint some other way than from this receipt."
)
WITH_OPENSSL = """\
openssl pkey -pubin -in signing-key.pem -outform DER | sha256sum
openssl pkeyutl -verify -pubin -inkey signing-key.pem -rawin \\
  -in receipt.json -sigfile signature.ed25519
sha256sum receipt.pdf; grep '"p[a-z]*_sha256"' receipt.json"""


def pdf(
    events: Sequence[CustodyEvent], *, delivery: Mapping[str, Any], name: str, key: str
) -> bytes:
    titles = custody.titles_of(events[0].collection)
    entries = [custody.entry(event, titles) for event in events]
    asked, package = events[0].event["details"], delivery["details"]
    downloads = sum(event.event["type"] == "package_downloaded" for event in events)
    facts = {
        "Collection": asked["name"],
        "Case reference": asked["case_reference"],
        "Organisation": asked["organization"],
        "Issued by": settings.OPERATOR_NAME,
        "Issued": f"{_time(entries[-1].at)} UTC, to {entries[-1].actor}",
        "Package": f"{name}.zip, {package['size']:,} bytes",
        "Package SHA-256": package["sha256"],
        "Delivered": f"{_time(datetime.fromisoformat(delivery['at']))} UTC",
        "Downloads begun": f"{downloads:,}",
        "Signing key": key,
        "Last event's hash": entries[-1].hash,
    }
    rows = [[entry.sequence, _time(entry.at), _told(entry), entry.actor] for entry in entries]
    arguments = [f"{name}.zip", f"--receipt {name}-receipt.zip", "--fingerprint FINGERPRINT"]
    return document(
        "Custody receipt",
        [
            Paragraph(PURPOSE),
            Facts([(label, value) for label, value in facts.items() if value]),
            Heading("Chain of custody"),
            Table(["No.", "Time (UTC)", "Event", "By"], rows),
            Heading("How to check this receipt"),
            Paragraph(CHECKING),
            Code("bailee verify " + " \\\n  ".join(arguments)),
            Paragraph("Or unzip the receipt, and check its key, signature and PDF with OpenSSL 3:"),
            Code(WITH_OPENSSL),
        ],
    )


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def _told(entry: custody.Entry) -> str:
    said = entry.quote or trouble.plainly(entry.error)
    parts = [entry.label, entry.summary, storable(said, limit=LONGEST_QUOTE)]
    return "\n".join(filter(None, parts))
