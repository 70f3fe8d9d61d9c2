"""Webhooks: signed messages that tell other programs of changes, through an outbox."""
