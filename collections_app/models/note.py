"""What analysts write down while they work on a collection."""

from django.db import models

from collections_app.models.collection import Collection
from core.models import Owned, User
from core.roles import STAFF


class Note(Owned):
    """Unlike the note on an action, it reaches neither the customer nor the package."""

    readers = STAFF

    collection = models.ForeignKey(Collection, models.PROTECT, related_name="notes")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    text = models.TextField()

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return f"note by {self.author}"
