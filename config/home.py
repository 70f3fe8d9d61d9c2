"""The folder that holds all that an installation writes. Nothing goes into the source tree."""

import os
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
        import json

        file = self.path / "running.json"
        return json.loads(file.read_bytes()) if file.exists() else {}
