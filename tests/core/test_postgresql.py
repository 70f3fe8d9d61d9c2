import pytest
from django.db import OperationalError, connection

from tests.fleet import at_once


def test_a_cursor_that_is_closed_after_the_server_has_gone_reports_an_outage(database):
    (rows := connection.chunked_cursor()).execute("SELECT generate_series(1, 10)")
    ours = connection.connection.get_backend_pid()
    at_once(lambda: connection.cursor().execute("SELECT pg_terminate_backend(%s, 30000)", [ours]))
    try:
        with pytest.raises(OperationalError):
            rows.close()
    finally:
        connection.close()
