"""Builds a definition from forms.

The definition under way travels in a hidden field. Each button sends the page back with one worker
open in a form, so that a page stays small and keys that no form knows are kept as they are.
"""

from workflows.admin.editor.page import Editor

__all__ = ["Editor"]
