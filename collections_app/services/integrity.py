"""Holding what is stored to what was signed."""

import hashlib

from django.db import transaction

from collections_app import kinds, reader
from collections_app.models import Collection
from collections_app.package import ledger
from collections_app.package.chain import verify_chain
from collections_app.package.errors import Damaged
from collections_app.services import outcomes
from collections_app.services.packaging import SECONDS_A_PAGE, chain_of
from core import access, keys, live, storage, work
from core.models import Actor
from core.roles import STAFF, SYSTEM


def chain_fault(collection: Collection) -> str:
    """What is wrong with the chain of custody, if anything. It reads no file."""
    try:
        verify_chain(chain_of(collection), keys.current().public)
    except Damaged as damage:
        return str(damage)
    return ""


@transaction.atomic
def request_check(collection: Collection, *, actor: Actor) -> Collection:
    """Have an RQ worker hash every file again. The result is an `integrity_checked` event."""
    collection = access.lock(collection, actor)
    access.require(actor, STAFF, "check a collection's integrity")
    collection.check_kept()
    collection.record("integrity_check_requested", actor=actor)
    work.add(kinds.INSPECT, collection.pk)
    live.publish(collection)
    return collection


def check(lease: work.Lease) -> None:
    collection = Collection.objects.get(pk=lease.subject)
    try:
        _check_files(collection, lease)
    except Damaged as damage:
        conclude(lease, str(damage))
    else:
        conclude(lease, "")


@transaction.atomic
def conclude(lease: work.Lease, fault: str) -> None:
    collection = outcomes.locked(lease.subject)
    lease.finish()
    details = {"fault": fault} if fault else {}
    collection.record("integrity_checked", actor=SYSTEM, intact=not fault, **details)
    live.publish(collection)


def _check_files(collection: Collection, lease: work.Lease) -> None:
    endpoints = collection.current_endpoints  # before the chain, which then covers them
    chain = chain_of(collection)
    verify_chain(chain, keys.current().public)
    signed = {link.event["type"]: link.event["details"] for link in chain}
    digests = {
        (details["round"], details["endpoint"]): details["digest"]
        for link in chain
        if link.event["type"] == "endpoint_finished" and (details := link.event["details"])
    }
    for endpoint in endpoints:
        for page in endpoint.evidence.iterator():
            lease.keep_going(SECONDS_A_PAGE)
            reader.body_of(page)
        digest = ledger.digest(page.record for page in endpoint.evidence.iterator())
        if endpoint.is_finished and digest != digests.get((endpoint.round, endpoint.name)):
            raise Damaged(f"The pages of {endpoint} are not those in the chain of custody.")
    if collection.package_file:
        lease.extend(SECONDS_A_PAGE + (collection.package_size or 0) / 1e6)
        try:
            with storage.open_file(collection.package_file) as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        except FileNotFoundError:
            raise Damaged("The package is missing from storage.") from None
        if found != signed.get("collection_delivered", {}).get("sha256"):
            raise Damaged("The package has changed since it was delivered.")
