import django

from config.start import configure

configure()
django.setup()

from core.serving import Handler  # noqa: E402

application = Handler()
