"""The forms that the admin and the portal both draw. Each hands its fields to a service."""
