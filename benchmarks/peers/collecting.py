"""dlt and bagit, each set up as its documentation advises for speed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from benchmarks.api import expect
from benchmarks.bench import Timer
from benchmarks.meter import Measure

DLT_SETTINGS = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "RUNTIME__LOG_LEVEL": "ERROR",
    "EXTRACT__WORKERS": "8",
    "NORMALIZE__WORKERS": "2",
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
    "LOAD__DELETE_COMPLETED_JOBS": "true",
}


def raw_pages(
    timed: Timer, folder: Path, url: str, token: str, logs: list[str], query: Any, pages: int
) -> Measure:
    """One row for each page, its body untouched: the nearest thing to keeping evidence."""
    os.environ.update(DLT_SETTINGS, DATA_WRITER__BUFFER_MAX_ITEMS="5")
    import dlt
    from dlt.common import json
    from dlt.sources.helpers import requests

    def fetch(log: str) -> Iterator[dict[str, str]]:
        link, params = f"{url}/{log}", query
        while link:
            answer = requests.get(link, params=params, headers={"Authorization": f"Bearer {token}"})
            yield {"url": answer.url, "body": answer.content.decode()}
            link, params = json.loadb(answer.content)["next"], None

    resources = [dlt.resource(fetch, name=log, parallelized=True)(log) for log in logs]
    return _load(timed, folder, resources, logs, rows=pages)


def rest_api(
    timed: Timer, folder: Path, url: str, token: str, logs: list[str], query: Any, records: int
) -> Measure:
    os.environ.update(DLT_SETTINGS)
    from dlt.sources.rest_api import rest_api_source

    client = {
        "base_url": url,
        "auth": {"type": "bearer", "token": token},
        "paginator": {"type": "json_link", "next_url_path": "next"},
    }
    resources = [
        {"name": log, "endpoint": {"path": log, "params": query, "data_selector": "value"}}
        for log in logs
    ]
    source = rest_api_source(
        {"client": client, "resources": resources}, max_table_nesting=0, parallelized=True
    )
    return _load(timed, folder, source, logs, rows=records)


def _load(timed: Timer, folder: Path, data: Any, tables: list[str], *, rows: int) -> Measure:
    import dlt

    pipeline = dlt.pipeline(
        "bench",
        pipelines_dir=str(folder / "work"),
        destination=dlt.destinations.filesystem(str(folder / "out")),
        dataset_name="logs",
    )
    with timed() as measure:
        pipeline.run(data, loader_file_format="jsonl")
    files = [file for table in tables for file in (folder / "out/logs" / table).iterdir()]
    expect("dlt's rows", sum(file.read_bytes().count(b"\n") for file in files), rows)
    return measure


def bag_then_zip(timed: Timer, folder: Path, evidence: Path, tuned: bool) -> Measure:
    """The result is the size of the ZIP."""
    import bagit

    bag, pages = folder / "bag", list(evidence.rglob("*.json"))
    bag.mkdir()
    for page in pages:
        (bag / page.name).hardlink_to(page)  # bagit works in place
    with timed() as measure:
        bagit.make_bag(str(bag), **({"checksums": ["sha256"], "processes": 2} if tuned else {}))
        level = 1 if tuned else None
        with ZipFile(folder / "bag.zip", "w", ZIP_DEFLATED, compresslevel=level) as archive:
            for file in bag.rglob("*"):
                archive.write(file, file.relative_to(folder))
    with ZipFile(folder / "bag.zip") as archive:
        expect("pages", sum(name.endswith(".json") for name in archive.namelist()), len(pages))
    measure.result = (folder / "bag.zip").stat().st_size
    return measure
