"""The drill's own workflow tasks."""

import time

from workflows.tasks import task


@task("drill-write")
def write(item):
    key = item.payload["item"]["key"]
    item.save_state(began=key)
    time.sleep(0.1)
    item.files.write(f"{item.payload['params']['name']}/{key}", key)
    return key


@task("drill-read")
def read(item):
    return item.files.read(item.payload["item"]["file"]).decode()
