import os

import environ
import psycopg2
import redis


def test_the_urls_are_ones_that_the_settings_can_read():
    database = environ.Env().db_url("DATABASE_URL")
    connection = psycopg2.connect(
        user=database["USER"], dbname=database["NAME"], **database["OPTIONS"]
    )
    with connection.cursor() as cursor:
        cursor.execute("SELECT upper('é'), current_setting('fsync')")
        assert cursor.fetchone() == ("É", "on")
    connection.close()
    assert redis.Redis.from_url(os.environ["REDIS_URL"]).ping()
