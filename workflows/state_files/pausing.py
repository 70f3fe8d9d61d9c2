"""The one hand edit that has an effect: a name moved into or out of `paused` in the global file."""

from pathlib import Path

from pydantic import Field

from core import definitions
from core.definitions import Spec
from core.errors import Invalid, Refusal
from core.roles import SYSTEM
from workflows.models import Run, StateFile
from workflows.services import actions
from workflows.state_files import contents, folder

LARGEST = 256 << 20
OTHER_EDIT = "Only moving a name into or out of paused has an effect."


class Lists(Spec):
    to_do: set[str] = Field(set(), alias="to-do")
    in_progress: set[str] = Field(set(), alias="in-progress")
    done: set[str] = set()
    paused: set[str] = set()

    def without(self, names: set[str]) -> list[set[str]]:
        return [listed - names for _, listed in self]


def last_written() -> Path:
    """Our own copy, which shows what a person has changed."""
    return folder.root() / f".{contents.GLOBAL}"


def obey(owned: StateFile) -> None:
    """Deal with an edited global file, so that it can be written again."""
    path = folder.root() / owned.path
    stamp = folder.stamp_of(path)
    try:
        theirs, ours = _read(path), _read(last_written())
    except (Invalid, OSError) as error:
        return folder.set_aside(owned, f"It could not be read, and had no effect. {error}")
    moved = theirs.paused ^ ours.paused
    refusals = [] if theirs.without(moved) == ours.without(moved) else [OTHER_EDIT]
    for name in sorted(moved):
        try:
            run = Run.objects.get(file_name=name)
            action = "pause" if name in theirs.paused else "resume"
            actions.perform(run, action, actor=SYSTEM, note=f"Moved by hand in {owned.path}.")
        except Run.DoesNotExist:
            refusals.append(f"No run has the file {name}.")
        except Refusal as error:
            refusals.append(f"{name}: {error}")
    if refusals:
        return folder.set_aside(owned, f"It was edited by hand. {' '.join(refusals[:20])}")
    owned.stamp = stamp
    return owned.save()


def _read(path: Path) -> Lists:
    if not folder.is_plain(path):
        raise Invalid({"file": "It is not a plain file."})
    with path.open("rb") as file:
        source = file.read(LARGEST)
    try:
        return Lists.model_validate_json(source)
    except ValueError:  # as saved by Notepad, say; this also finds the line of a fault
        return definitions.parse(Lists, source)
