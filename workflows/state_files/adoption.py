"""A new file in `managers/` becomes a run, once. One that cannot is left alone, and reported."""

import hashlib
import logging
import os
from pathlib import Path

from django.db import InterfaceError, OperationalError, transaction

from core import definitions
from core.errors import Invalid
from core.models import Organization
from core.roles import SYSTEM
from core.text import storable
from workflows.definition.dropped import StateDefinition
from workflows.models import FileProblem, Run, StateFile, UrlTask
from workflows.services import catalogue, runs
from workflows.state_files import contents, folder

logger = logging.getLogger(__name__)

LONGEST_NAME = 200  # bytes; its workers' files have longer ones
PASSING = ("~", ".tmp", ".part", ".swp", ".bak")  # what editors and copying leave for a while


class Adopter:
    """Remembers what it has seen, so that a round costs the same however many runs there are."""

    def __init__(self) -> None:
        self._listed_at = 0
        self._seen: set[str] = set()
        self._strays: dict[str, object] = {}  # not runs; each with what it was last refused under

    def adopt_new(self) -> None:
        managers = folder.root() / "managers"
        self._list(managers)
        # Mapping a task or adding an organisation can make a refused file good.
        world = self._strays and (UrlTask.objects.count(), Organization.objects.count())
        for name, refused_under in sorted(self._strays.items()):
            stamp = folder.stamp_of(managers / name)
            if not stamp or Run.objects.filter(file_name=storable(name)).exists():
                del self._strays[name]
            elif refused_under != (stamp, world) and _judge(managers / name):
                self._strays[name] = (stamp, world)
        paths = [storable(contents.manager_path(name)) for name in self._strays]
        FileProblem.objects.filter(set_aside_as="").exclude(path__in=paths).delete()

    def _list(self, managers: Path) -> None:
        if (changed_at := managers.stat().st_mtime_ns) == self._listed_at:
            return
        # A second change within the clock's resolution would leave the time as it is.
        listed_at = changed_at if folder.is_settled(managers) else 0
        names = set(os.listdir(managers))  # noqa: PTH208 - there can be 100,000
        new = [n for n in names - self._seen if not n.startswith(".") and not n.endswith(PASSING)]
        ours = Run.objects.filter(file_name__in=map(storable, new))
        strays = set(new).difference(ours.values_list("file_name", flat=True))
        self._strays |= dict.fromkeys(strays)
        self._seen, self._listed_at = names, listed_at


def _judge(path: Path) -> bool:
    """Adopt the file or report it. False if it is too early to say."""
    where = storable(contents.manager_path(path.name))
    try:
        if (source := _read(path)) is None:
            return False
        _adopt(path.name, source)
    except (OperationalError, InterfaceError):
        raise
    except FileNotFoundError:
        return False
    except Exception as error:  # whatever is wrong with one file must block no other
        if not isinstance(error, Invalid | OSError):
            logger.exception("%s could not be adopted", where)
        cause = {"cause": storable(str(error))}
        FileProblem.objects.update_or_create(path=where, set_aside_as="", defaults=cause)
    else:
        FileProblem.objects.filter(path=where, set_aside_as="").delete()
    return True


def _read(path: Path) -> bytes | None:
    if not folder.is_plain(path):
        raise Invalid({"file": "It is a folder or a link. Put the file itself here."})
    if path.suffix.lower() != ".json" or not path.name.isprintable():
        raise Invalid({"file": "Its name must be plain text that ends in .json."})
    if len(path.name.encode()) > LONGEST_NAME:
        raise Invalid({"file": f"Its name can be at most {LONGEST_NAME} bytes."})
    with path.open("rb") as file:
        source = file.read(definitions.MAX_BYTES + 1)
    # Half of a JSON file is never valid, but half of a YAML file can be.
    is_json = source.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    return source if is_json or folder.is_settled(path) else None


@transaction.atomic
def _adopt(name: str, source: bytes) -> None:
    definition = definitions.parse(StateDefinition, source, catalogue.checks(params={}))
    slug = definition.organization or Organization.INTERNAL
    if not (organization := Organization.objects.filter(slug=slug).first()):
        raise Invalid({"organization": f"No organisation has the slug {slug}."})
    run = runs.create(definition, organization, actor=SYSTEM, file_name=name)
    # What was dropped is ours to replace.
    digest = hashlib.sha256(source).hexdigest()
    StateFile.objects.create(path=contents.manager_path(name), run=run, hashes=[digest])
