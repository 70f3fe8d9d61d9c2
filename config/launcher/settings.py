"""Which environment variables are an installation's settings."""


def is_setting(name: str) -> bool:
    return name.startswith("BAILEE_") or name in {"DATABASE_URL", "REDIS_URL", "EMAIL_URL"}
