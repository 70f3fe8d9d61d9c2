"""The API, the admin and the portal allow and refuse the same things, in the same words."""

import pytest
from django.contrib.messages import get_messages
from django.db import transaction
from django.urls import reverse

from collections_app.models import State
from collections_app.services.actions import ACTIONS
from tests.collections_app.case import fresh

NOTE = {"note": "Because"}
TARGETS = {
    "pending": {"cancel": "cancelled"},
    "validating_creds": {"cancel": "cancelled"},
    "queued": {"cancel": "cancelled"},
    "in_progress": {"pause": "paused", "cancel": "cancelled"},
    "paused": {"resume": "in_progress", "cancel": "cancelled"},
    "error": {"requeue": "queued", "revalidate": "validating_creds", "cancel": "cancelled"},
    "partial": {"resume": "in_progress", "review": "reviewing", "cancel": "cancelled"},
    "completed": {"review": "reviewing"},
    "reviewing": {"sign-off": "signed_off", "reject": "error"},
}
CUSTOMERS_CANCEL_IN = {"pending", "validating_creds", "queued", "error"}


def by_api(client, collection, action):
    answer = client.post(f"/api/v1/collections/{collection.pk}/{action}/", NOTE)
    assert answer.status_code in (200, 403, 404, 409)
    return "missing" if answer.status_code == 404 else answer.json().get("detail")


def by_admin(client, collection, action):
    url = reverse("admin:collections_app_collection_act", args=[collection.pk, action])
    answer = client.post(url, NOTE)
    client.cookies.pop("messages", None)
    if answer.status_code == 404:
        return "missing"
    return next((str(message) for message in get_messages(answer.wsgi_request)), None)


def by_portal(client, collection, action):
    answer = client.post(reverse(f"collection-{action}", args=[collection.pk]), NOTE)
    if answer.status_code == 200:
        return answer.context["form"].non_field_errors()[0]
    return {302: None, 404: "missing"}[answer.status_code]


def outcome(door, client, collection, action):
    """The refusal, the state and the number of new events. All of it is then undone."""
    with transaction.atomic():
        before = collection.custody.count()
        refusal = door(client, collection, action)
        result = refusal, fresh(collection).state, collection.custody.count() - before
        transaction.set_rollback(True)
    return result


@pytest.mark.parametrize("state", State.values)
def test_the_three_doors_agree(case, api, signed_in, state):
    collection, cast = case.reach(state), case.cast
    allowed = {
        cast.analyst: TARGETS.get(state, {}),
        cast.customer: {"cancel": "cancelled"} if state in CUSTOMERS_CANCEL_IN else {},
        cast.other_analyst: {},
    }
    for user, targets in allowed.items():
        program, browser = api(user), signed_in(user)
        for action in ACTIONS:
            result = refusal, now, events = outcome(by_api, program, collection, action)

            if action in targets:
                assert result == (None, targets[action], 1)
            else:
                assert (bool(refusal), now, events) == (True, state, 0)
                assert (refusal == "missing") == (user == cast.other_analyst)
            in_admin = outcome(by_admin, browser, collection, action)
            assert in_admin == (result if user.is_staff else (None, state, 0))  # sent to sign in
            if action == "cancel":
                assert outcome(by_portal, browser, collection, action) == result

        if user != cast.other_analyst:
            offered = program.get(f"/api/v1/collections/{collection.pk}/").json()["actions"]
            assert set(offered) == set(targets)
