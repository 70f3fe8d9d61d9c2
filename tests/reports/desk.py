"""What report tests do again and again, through the API."""

import csv
import io
import json

from django.test import Client

from core import storage
from reports.models import Report

REPORTS = "/api/v1/reports/"
COLUMNS = [{"name": "n", "type": "integer"}, {"name": "who", "type": "text", "at": "/user/name"}]


def rows(*numbers):
    return [{"n": n, "user": {"name": f"user {n}"}} for n in numbers]


def downloaded(client, url):
    """Follows the redirect with no credentials."""
    answer = client.get(url)
    assert answer.status_code == 302, answer.content
    return b"".join(Client().get(answer["Location"]).streaming_content)


def table(data):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def files_of(report_id):
    return sorted(storage.walk(Report.objects.get(pk=report_id).folder))


class Desk:
    def __init__(self, cast, api):
        self.admin, self.analyst = api(cast.admin), api(cast.analyst)
        self.customer, self.producer = api(cast.customer), api(cast.producer)

    def add_type(self, name="logins", source="push", **fields):
        body = {"name": name, "source": source, **fields}
        return self.admin.post("/api/v1/report-types/", body)

    def ask(self, client=None, **fields):
        body = {"organization": "acme", "type": "logins", "format": "csv", "params": {}} | fields
        return (client or self.customer).post(REPORTS, body)

    def new(self, client=None, **fields):
        answer = self.ask(client, **fields)
        assert answer.status_code == 201, answer.content
        return answer.json()["id"]

    def put(self, report, page, content, total=None, client=None):
        body = content if isinstance(content, bytes) else json.dumps(content)
        query = "" if total is None else f"?total_pages={total}"
        url = f"{REPORTS}{report}/chunks/{page}/{query}"
        return (client or self.producer).put(url, body, content_type="application/json")

    def get(self, report, client=None):
        return (client or self.analyst).get(f"{REPORTS}{report}/").json()

    def file(self, report, client=None):
        return downloaded(client or self.analyst, f"{REPORTS}{report}/download/")
