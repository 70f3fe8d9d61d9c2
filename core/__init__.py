"""What every app stands on: people, leased work, storage, the way out, events and email."""
