"""Paths in an organisation's file area. They are names in a table, never paths on a disk."""

import unicodedata

LONGEST = 500


def clean_path(written: str) -> str:
    """`/in//a.csv` and `in\\a.csv` are both `in/a.csv`. The whole area is the empty path."""
    text = unicodedata.normalize("NFC", written.strip()).replace("\\", "/")
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError("A path cannot leave the file area with `..`.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise ValueError("A path cannot hold a control character.")
    if len(path := "/".join(parts)) > LONGEST:
        raise ValueError(f"A path can be at most {LONGEST} characters.")
    return path
