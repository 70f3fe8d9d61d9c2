import click

from config.launcher.signals import until_signalled
from config.start import installation


@click.command()
def tick() -> None:
    """Run the clock: retries, time-outs and schedules."""
    with until_signalled(), installation():
        from core.work.tick import run_forever

        run_forever()
