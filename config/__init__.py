"""Settings, URLs, the `bailee` command and whatever spans the apps."""
