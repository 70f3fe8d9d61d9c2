"""`bailee`, with the kinds of work in `errands` registered."""

from importlib import import_module

import django

from config.cli import main
from config.start import configure

if __name__ == "__main__":
    configure()
    django.setup()
    import_module("tests.core.errands")
    main()
