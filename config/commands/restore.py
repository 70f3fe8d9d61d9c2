from pathlib import Path

import click

from config.home import Home
from config.start import set_up


@click.command()
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def restore(folder: Path) -> None:
    """Put a backup into an empty home, or an empty database and storage."""
    from config.backups.servers import servers_of

    with servers_of(home := Home.current()):
        set_up()
        from config.backups import restoring

        restoring.restore(folder)
    click.echo(
        f"Restored into {home.path}. Unfinished work goes on when you start Bailee, but schedules "
        "are off until an admin turns them on."
    )
