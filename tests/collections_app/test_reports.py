"""Reports whose rows are a collection's records."""

import hashlib
import json
from datetime import datetime, timedelta

import pytest

from collections_app import reader
from collections_app.connectors.records import records_of
from collections_app.models import Page
from collections_app.reader import pages
from collections_app.reporting import rows
from collections_app.services import actions
from core import storage
from reports import services
from reports.formats import limits
from reports.models import Report
from tests.collections_app.case import DENIED, SIGNINS, SINCE, USERS
from tests.fleet import drain
from tests.reports.desk import REPORTS, Desk, files_of, table
from tests.reports.formats.files import read_jsonl, read_pdf, read_xlsx
from tests.stand_in import Reply

EVERY_ID = [f"s{n}" for n in range(49)]


class Exports(Desk):
    def on(self, collection, client=None, format="csv", **params):
        """With no `endpoint`, the timeline."""
        kind = "collection-records" if "endpoint" in params else "collection-timeline"
        params = {"collection": str(collection.pk), **params}
        return self.ask(client or self.analyst, type=kind, format=format, params=params)

    def made(self, collection, **request):
        answer = self.on(collection, **request)
        assert answer.status_code in (200, 201), answer.content
        drain("report.render", "report.combine", "report.clean-up")
        return self.get(answer.json()["id"])

    def content(self, collection, **request):
        report = self.made(collection, **request)
        assert report["status"] == "SUCCESS", report["error_message"]
        return self.file(report["id"])

    def ids(self, collection, **request):
        return [row[0] for row in table(self.content(collection, **request))[1:]]


@pytest.fixture
def exports(cast, api):
    return Exports(cast, api)


def fail_second_day(case):
    """Its first day and one page of the second are stored, and they share a record."""

    def answer(request):
        late = request.query["since"].startswith("2026-01-02") and "after" in request.query
        return DENIED if late else case.list_signins(request)

    case.provider.route("/signins", answer)


@pytest.mark.parametrize("page_rows", [4, 25, 50_000])
def test_each_record_is_there_once_however_the_pages_are_cut(case, exports, monkeypatch, page_rows):
    monkeypatch.setattr(rows, "PAGE_ROWS", page_rows)
    collection = case.collect()

    found = table(exports.content(collection, endpoint="signins"))

    assert found == [["id", "at", "user"], *(list(one.values()) for one in case.signins)]
    assert len(table(exports.content(collection))) == 1 + 49 + 3


@pytest.mark.parametrize("stretch_rows", [3, 10_000])
def test_a_search_between_times_reads_only_pages_that_can_match(case, monkeypatch, stretch_rows):
    monkeypatch.setattr(pages, "STRETCH_ROWS", stretch_rows)

    def with_one_untimed(request):
        answer = case.list_signins(request)
        items = [one | {"at": None} if one["id"] == "s2" else one for one in answer["items"]]
        return answer | {"items": items}

    case.provider.route("/signins", with_one_untimed)
    endpoint = case.collect().endpoints.get(name="signins")
    read, body_of = [], pages.body_of
    monkeypatch.setattr(pages, "body_of", lambda page: read.append(page) or body_of(page))

    last_of_a_page, first_of_the_next = (SINCE + timedelta(hours=n) for n in (33, 34))
    found = reader.find(endpoint, reader.Selection(last_of_a_page, first_of_the_next))

    assert [json.loads(bytes(hit.record))["id"] for hit in found.hits] == ["s2", "s33", "s34"]
    assert (len(read), endpoint.pages) == (3, 6)


@pytest.mark.parametrize("stretch_rows", [3, 10_000])
def test_a_large_page_is_read_in_stretches_with_the_same_result(
    case, exports, monkeypatch, stretch_rows
):
    monkeypatch.setattr(pages, "STRETCH_ROWS", stretch_rows)
    collection = case.collect()
    endpoint = collection.endpoints.get(name="signins")

    first = reader.find(endpoint, reader.Selection(search="U1"), limit=5)
    rest = reader.find(endpoint, reader.Selection(search="U1"), start=first.next)
    lines = read_jsonl(exports.content(collection, format="jsonl"))[:49]

    assert (endpoint.records, endpoint.duplicates) == (49, 1)
    assert exports.ids(collection, endpoint="signins") == EVERY_ID
    assert [json.loads(bytes(hit.record))["id"] for hit in first.hits + rest.hits] == EVERY_ID[1::3]
    assert [line["record"] for line in lines] == case.signins
    stored = {
        page.record.path: records_of(endpoint.definition, reader.body_of(page))
        for page in endpoint.evidence
    }
    pointed_at = [stored[line["evidence"]][line["position"] - 1] for line in lines]
    assert [json.loads(bytes(record)) for record in pointed_at] == case.signins


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize("columns", [{}, {"columns": ["n", "who"]}, {"columns": ["/who/0", "n"]}])
def test_pages_that_are_never_split_give_the_same_file(case, exports, monkeypatch, format, columns):
    odd = [None, "=1", 'a "b"\n', "\ud800", 1.5, ["x"], {"0": "Zoë"}, "plain", "plain"]
    bodies = [[{"n": n, "who": who} for n in range(3)] for who in ["plain", "plain", *odd]]
    bodies += [[{"late": 1}, {"n": 2}], [{"n": 1}, None]]

    def answer(request):
        return (bodies[int(request.query.get("page", 1)) - 1 :] or [[]])[0]

    case.provider.route("/odd", answer)
    paging = {"type": "page", "param": "page"}
    for number, body in enumerate(bodies):
        body[0]["n"] = -number  # or the collector would see a page come round again
    case.connect({"name": "odd", "path": "/odd", "records": "", "pagination": paging})
    request = {"collection": case.collect(), "endpoint": "odd", "format": format, **columns}

    split = exports.made(**request)
    Report.objects.update(search_param_hash="")
    monkeypatch.setattr(rows, "FEW_ROWS", 1)
    whole = exports.made(**request)

    assert whole["id"] != split["id"]
    assert (whole["rows"], whole["sha256"]) == (37, split["sha256"])


def test_a_timeline_has_each_record_on_one_line_in_plain_letters(case, exports):
    body = b'[{\r\n "who": "Zo\\u00eb\\/",\n "n": 0.10}]'
    case.provider.route("/odd", Reply(body))
    case.connect({"name": "odd", "path": "/odd", "records": ""})

    _, line = table(exports.content(case.collect()))

    assert line[2] == line[5] == '{"who":"Zoë/","n":0.10}'


def test_the_limit_on_a_chunks_cells_is_not_for_stored_pages(case, exports, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 10)

    assert exports.ids(case.collect(), endpoint="signins") == EVERY_ID


def test_a_pdf_that_is_sure_to_be_too_long_is_refused_at_once(case, exports, monkeypatch):
    monkeypatch.setattr(limits, "PDF_ROWS", 48)
    collection = case.collect()

    answer = exports.on(collection, endpoint="signins", format="pdf")

    assert (answer.status_code, Report.objects.count()) == (413, 0)
    assert "at most 48 rows" in answer.json()["detail"]
    assert exports.on(collection, endpoint="signins", format="pdf", search="u0").status_code == 201


def test_a_view_is_narrowed_by_time_and_text(case, exports):
    collection = case.collect()
    view = {"since": "2026-01-01T04:00:00+01:00", "until": "2026-01-01T12:00:00Z", "search": "U0"}

    assert exports.ids(collection, endpoint="signins", **view) == ["s3", "s6", "s9", "s12"]
    assert exports.ids(collection, endpoint="users", search="ZOË") == ["u2"]
    assert table(exports.content(collection, endpoint="signins", search="nobody")) == [
        ["id", "at", "user"]
    ]


def test_columns_are_the_connectors_or_those_named_or_all(case, exports):
    case.signins[-1]["device"] = {"os": "Linux"}
    collection = case.collect()

    named = table(exports.content(collection, endpoint="signins", columns=["/device/os", "id"]))
    every = table(exports.content(collection, endpoint="signins", every_field=True))

    assert (named[0], named[1], named[-1]) == (["/device/os", "id"], ["", "s0"], ["Linux", "s48"])
    assert (every[0][-1], every[-1][-1]) == ("device", '{"os":"Linux"}')


def test_the_timeline_merges_endpoints_and_points_at_the_evidence(case, exports):
    audit = {"name": "audit", "path": "/audit", "records": "", "time": "/ts"}
    half_past = int((SINCE + timedelta(minutes=30)).timestamp())
    case.provider.route("/audit", [{"ts": half_past + 3600}, {"ts": half_past * 1000}])
    case.connect(USERS, SIGNINS, audit)

    lines = read_jsonl(exports.content(case.collect(), format="jsonl"))

    assert [line["endpoint"] for line in lines[:4]] == ["signins", "audit", "signins", "audit"]
    assert [line["time"] for line in lines[-4:]] == ["2026-01-03T00:00:00Z", None, None, None]
    assert lines[0]["summary"] == "id: s0; user: u0"
    assert lines[1] == {
        "time": "2026-01-01T00:30:00Z",
        "endpoint": "audit",
        "summary": f'{{"ts":{half_past}000}}',
        "evidence": "data/evidence/audit/000001-00000001.json",
        "position": 2,
        "record": {"ts": half_past * 1000},
    }


def test_what_a_provider_sends_never_makes_a_report_impossible(case, exports):
    types = {"at": "timestamp", "seen": "timestamp", "day": "date", "n": "integer", "x": "decimal"}
    case.users = [
        {"at": 1767225600, "seen": "2026-01-01T00:00:00Z", "day": "2026-01-01", "n": 1, "x": 2},
        {"at": "1767225601.5", "seen": "2026-13-01T00:00:00Z", "day": 0, "n": 1.5, "x": "none"},
    ]
    case.provider.route("/odd", [["a", 1], "b", {"0": "c"}])
    columns = [{"name": name, "type": type_} for name, type_ in types.items()]
    case.connect(USERS | {"columns": columns}, {"name": "odd", "path": "/odd", "records": ""})
    collection = case.collect()

    assert table(exports.content(collection, endpoint="users"))[1:] == [
        ["2026-01-01T00:00:00Z", "2026-01-01T00:00:00Z", "2026-01-01", "1", "2"],
        ["2026-01-01T00:00:01.500000Z", "2026-13-01T00:00:00Z", "0", "1.5", "none"],
    ]
    assert read_xlsx(exports.content(collection, endpoint="users", format="xlsx"))[2] == [
        datetime.fromisoformat("2026-01-01T00:00:01.5"),
        *("2026-13-01T00:00:00Z", "0", 1.5, "none"),
    ]
    assert table(exports.content(collection, endpoint="odd")) == [
        ["0", "1", "value"],
        ["a", "1", ""],
        ["", "", "b"],
        ["c", "", ""],
    ]


def test_gaps_are_stated_in_the_report_and_its_file(case, exports):
    fail_second_day(case)
    collection = case.collect()

    report = exports.made(collection, endpoint="signins", format="pdf", since="2025-12-01T00:00Z")

    gap, window = report["notices"]
    assert gap.startswith("Gap in Sign-ins, from 2026-01-02 00:00:00 UTC to 2026-01-03 00:00:00")
    assert "Insufficient privileges" in gap
    assert window.startswith("Sign-ins was collected only from 2026-01-01 00:00:00 UTC")
    assert "Gap in Sign-ins" in read_pdf(exports.file(report["id"]))
    assert exports.made(collection, endpoint="users")["notices"] == []


def test_a_report_reads_the_pages_that_it_pinned(case, cast, exports):
    fail_second_day(case)
    collection = case.collect()
    early = exports.on(collection, endpoint="signins").json()["id"]
    case.provider.route("/signins", case.list_signins)

    actions.resume(collection, actor=cast.analyst)
    drain("collections.fetch")  # and not yet counted
    uncounted = exports.made(collection, endpoint="signins")

    assert [row[0] for row in table(exports.file(early))[1:]] == EVERY_ID[:34]
    assert [row[0] for row in table(exports.file(uncounted["id"]))[1:]] == EVERY_ID
    assert "has not been collected to its end" in uncounted["notices"][0]
    drain()
    assert exports.on(collection, endpoint="signins").status_code == 201
    assert exports.on(collection, endpoint="signins").status_code == 200


def test_pinned_pages_that_are_superseded_fail_the_report(case, exports):
    collection = case.reach("partial")
    asked = [
        exports.on(collection, **params).json()["id"] for params in ({}, {"endpoint": "signins"})
    ]
    Page.objects.filter(number=1).update(superseded=True)
    drain()

    for report in asked:
        assert "The pages of signins have changed" in exports.get(report)["error_message"]


def test_changed_evidence_fails_the_report(case, exports):
    collection = case.collect()
    page = Page.objects.get(endpoint__name="users")
    body = storage.read(page.file).replace(b"Ada", b"Eve")
    Page.objects.filter(pk=page.pk).update(file=storage.put("changed", ".json", body).name)

    report = exports.made(collection, endpoint="users")

    assert report["status"] == "FAIL"
    assert "data/evidence/users/000001-00000001.json has changed" in report["error_message"]


@pytest.mark.parametrize(
    "state", ["in_progress", "partial", "completed", "reviewing", "signed_off", "cancelled"]
)
def test_a_customer_gets_no_report_before_delivery(case, cast, exports, signed_in, state):
    collection, portal = case.reach(state), signed_in(cast.customer)

    for params in ({}, {"endpoint": "signins"}):
        assert exports.on(collection, exports.customer, **params).status_code == 403
        cached = exports.made(collection, **params)
        assert cached["status"] == "SUCCESS"
        assert exports.on(collection, exports.customer, **params).status_code == 403
        for door in ("", "download/", "events/"):
            assert exports.customer.get(f"{REPORTS}{cached['id']}/{door}").status_code == 404
        for door in ("", "download/", "again/"):
            assert portal.post(f"/reports/{cached['id']}/{door}").status_code == 404
    assert exports.customer.get(REPORTS).json()["results"] == []
    assert exports.producer.get(REPORTS).json()["results"] == []
    assert b"collection-records" not in portal.get("/reports/new/").content


def test_a_customer_gets_the_delivered_round_and_never_a_rejected_one(case, cast, exports):
    collection = case.reach("reviewing")
    rejected = exports.made(collection, endpoint="users")["id"]
    actions.reject(collection, actor=cast.analyst, note="Wrong tenant.")
    case.users = [{"id": "right"}]
    case.deliver(case.settle(actions.requeue(collection, actor=cast.analyst)))

    own = exports.made(collection, client=exports.customer, endpoint="users")["id"]

    assert table(exports.file(own, exports.customer)) == [["id"], ["right"]]
    assert [one["id"] for one in exports.customer.get(REPORTS).json()["results"]] == [own]
    assert exports.customer.get(f"{REPORTS}{rejected}/download/").status_code == 404


def test_only_named_recipients_get_reports(case, cast, exports, api):
    named = type(cast.customer).objects.create(email="legal@acme.example", role="customer")
    named.organizations.add(cast.acme)
    collection = case.reach("delivered", recipients=[named.email])

    report = exports.made(collection, client=api(named))["id"]

    assert exports.file(report, api(named))
    assert exports.on(collection, exports.customer).status_code == 403
    assert exports.customer.get(f"{REPORTS}{report}/").status_code == 404


def test_a_download_is_in_the_chain_of_custody_without_what_was_searched_for(case, exports):
    collection = case.collect()

    data = exports.content(collection, endpoint="users", search="Ada")

    event = collection.custody.last()
    assert (event.type, event.event["actor"]) == ("evidence_exported", "analyst@firm.example")
    assert event.event["details"]["sha256"] == hashlib.sha256(data).hexdigest()
    assert (event.event["details"]["rows"], event.event["details"]["endpoints"]) == (1, ["users"])
    assert "Ada" not in event.body


def test_a_bad_request_names_its_parameter(case, exports):
    collection = case.collect()
    for params, status, words in [
        ({"endpoint": "nope"}, 400, "endpoints are: signins, users"),
        ({"since": "2026-01-02T00:00Z", "until": "2026-01-01T00:00Z"}, 400, "params.until"),
        ({"endpoint": "users", "columns": ["/a~"]}, 400, "params.columns"),
        ({"endpoint": "users", "columns": ["id", "id"]}, 400, "params.columns"),
        ({"endpoint": "users", "columns": ["id"], "every_field": True}, 400, "not both"),
    ]:
        answer = exports.on(collection, **params)
        assert (answer.status_code, words in json.dumps(answer.json())) == (status, True)
    for organization, id in [("acme", "7"), ("globex", str(collection.pk))]:
        request = {"type": "collection-timeline", "params": {"collection": id}}
        assert exports.ask(exports.admin, organization=organization, **request).status_code == 404
    assert not Report.objects.exists()


def test_a_link_fills_in_the_form(case, cast, signed_in):
    collection, client = case.reach("delivered"), signed_in(cast.customer)
    url = f"/reports/new/?type=collection-records&collection={collection.pk}&endpoint=users"

    form = client.get(url + "&search=Bo&since=").context["form"]
    sent = {field.html_name: field.value() for field in form if field.value()}
    answer = client.post(url, sent)

    report = Report.objects.get()
    assert answer["Location"] == f"/reports/{report.pk}/"
    assert (report.params["endpoint"], report.params["search"]) == ("users", "Bo")


def test_withdrawing_leaves_no_file_of_any_report(case, exports):
    collection = case.collect()
    ready, running = exports.made(collection)["id"], exports.on(collection, brief=True).json()["id"]

    services.withdraw(collection.pk, reason="Purged.")
    drain()

    assert (exports.get(ready)["expired"], exports.get(running)["error_message"]) == (
        True,
        "Purged.",
    )
    assert files_of(ready) == files_of(running) == []


def test_counts_since_1970_are_written_as_times(case, exports):
    """Slack and GitHub give seconds, milliseconds, or seconds as text."""
    case.users = [{"at": 1767225600}, {"at": 1767225600123}, {"at": "1767225600.000200"}, {"at": 0}]
    case.connect(USERS | {"columns": [{"name": "at", "type": "timestamp"}]})

    assert exports.ids(case.collect(), endpoint="users") == [
        *("2026-01-01T00:00:00Z", "2026-01-01T00:00:00.123000Z", "2026-01-01T00:00:00.000200Z"),
        "0",
    ]
