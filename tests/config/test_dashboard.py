import re

from tests.reports.desk import REPORTS, Desk


def test_the_link_under_a_list_leads_to_just_what_it_counts(cast, api, signed_in):
    desk = Desk(cast, api)
    desk.add_type(params=[{"name": "n"}])
    failed = [desk.new(params={"n": str(n)}) for n in range(7)]
    for report in failed:
        desk.producer.post(f"{REPORTS}{report}/fail/", {"message": "No rows."})
    desk.analyst.post(f"{REPORTS}{failed[0]}/requeue/")

    client = signed_in(cast.analyst)
    (link,) = re.findall(r'href="([^"]+)">All 6 reports', client.get("/admin/").text)
    listed = client.get(link).context["cl"].result_list
    assert {str(report.pk) for report in listed} == set(failed[1:])
