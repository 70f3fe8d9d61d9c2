import os
from pathlib import Path

import click

from config.home import Home
from config.start import installation

FAULTS_SHOWN = 20


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def backup(folder: Path) -> None:
    """Copy the database, files and keys into a new folder. Bailee can keep running."""
    from config.backups.servers import servers_of

    home = Home.current()
    known = os.environ.get("DATABASE_URL") or home.running_environment()
    if not known and not (home.path / "servers.json").exists():
        raise click.ClickException(f"There is no installation in {home.path}. Set BAILEE_HOME.")
    with servers_of(home), installation(task_modules=False):
        from config.backups.taking import take

        taken = take(folder.absolute())
    click.echo(
        f"Backed up the database and {taken.files:,} files ({taken.size / 1e6:,.1f} MB) to "
        f"{folder}. It holds the keys, so keep it as safe as the installation."
    )
    if taken.faults:
        raise click.ClickException(
            f"The backup can be restored, but {len(taken.faults):,} of the installation's own "
            "files are damaged. Keep your older backups.\n" + "\n".join(taken.faults[:FAULTS_SHOWN])
        )
