"""One of everything that has a page, all of it Acme's and all of it marked."""

from collections_app.services import invitations
from core import tokens
from core.webhooks import services as webhooks
from tests.collections_app.case import SINCE, Case
from tests.fleet import drain
from tests.reports.desk import Desk
from tests.workflows.office import Office
from workflows.models import FileProblem
from workflows.services import catalogue, secrets

MARK = "Zebra"
TELLTALES = [MARK, "Acme", "acme.example", "analyst@", "colleague@"]


def furnish(cast, api, provider):
    """Returns good input for the routes that look at it before they look at the caller's role."""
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
    office = Office(api(analyst))
    office.start(office.add({"user_code": "approval"}, name=MARK))
    office.upload(f"{MARK}.csv")
    secrets.put(actor=analyst, organization=cast.acme, name=MARK, value="hush")
    catalogue.map_task(actor=admin, name="price", url=f"{provider.url}/price")
    FileProblem.objects.create(path=f"managers/{MARK}.json", cause="It is not JSON.")
    drain()

    tokens.create(actor=analyst, user=analyst, name=MARK)
    hook, _ = webhooks.create(
        actor=admin, organization=cast.acme, url=f"{provider.url}/{MARK}", events=["report.*"]
    )
    webhooks.send_test(hook, actor=admin)

    connection, connector = str(case.connection.pk), case.connection.connector
    return {
        "?/invitations/{pk}/approve/": f"?connection={connection}",
        "/api/v1/organizations/": {"slug": "initech", "name": "Initech"},
        "/api/v1/connectors/": {"definition": {"name": "another"}},
        "/api/v1/connectors/{name}/": {"definition": {"name": connector.name}},
        "/api/v1/connections/": {"organization": "acme", "connector": connector.name, "name": "A"},
        "/api/v1/collections/": {"connection": connection, "name": "B"},
        "/api/v1/reports/{pk}/fail/": {"message": "No"},
        "/api/v1/secrets/": {"organization": "acme", "name": "a", "value": "b"},
        "/api/v1/workflows/": {"organization": "acme", "definition": {}},
        "?/api/v1/files/": "?organization=acme&path=a.csv",
    }
