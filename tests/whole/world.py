"""One of everything that has a page, all of it Acme's and all of it marked."""

from collections_app.services import invitations
from core import tokens
from core.webhooks import services as webhooks
from tests.collections_app.case import SINCE, Case
from tests.fleet import drain
from tests.reports.desk import Desk

MARK = "Zebra"
TELLTALES = [MARK, "Acme", "acme.example", "analyst@", "colleague@"]


def furnish(cast, api, provider):
    admin, analyst = cast.admin, cast.analyst
    case = Case(cast, provider)
    case.reach("delivered", name=MARK)
    invitations.invite(
        actor=analyst,
        organization=cast.acme,
        connector=case.connection.connector,
        email=cast.customer.email,
        name=MARK,
        endpoints=["users"],
        since=SINCE,
    )
    desk = Desk(cast, api)
    desk.add_type()
    desk.put(desk.new(), 1, [{"name": MARK}], total=1)
    drain()

    tokens.create(actor=analyst, user=analyst, name=MARK)
    hook, _ = webhooks.create(
        actor=admin, organization=cast.acme, url=f"{provider.url}/{MARK}", events=["report.*"]
    )
    webhooks.send_test(hook, actor=admin)
