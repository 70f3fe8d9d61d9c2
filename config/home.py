"""The folder that holds all that an installation writes. Nothing goes into the source tree."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def current(cls) -> Self:
        path = os.environ.get("BAILEE_HOME") or platformdirs.user_data_path("bailee")
        return cls(Path(path).expanduser().absolute())

    def running_environment(self) -> dict[str, str]:
        """The settings of the `bailee up` that runs on this home, such as DATABASE_URL."""
        try:
            with (self.path / "running.json").open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:  # its writer is alive
                    return dict(json.load(file))
        except FileNotFoundError:
            pass
        return {}

    @contextmanager
    def announce(self, environment: Mapping[str, str]) -> Iterator[None]:
        """Be what `running_environment` returns, until the block or this process ends."""
        descriptor, draft = tempfile.mkstemp(dir=self.path)  # 0600: it can hold passwords
        with os.fdopen(descriptor, "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            json.dump(dict(environment), file, indent=2)
            file.flush()
            announcement = Path(draft).replace(self.path / "running.json")
            try:
                yield
            finally:
                announcement.unlink(missing_ok=True)
