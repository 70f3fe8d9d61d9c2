import click

from tests.drill.drill import drill


@click.command()
@click.option("--faults", default=200, show_default=True, type=click.IntRange(min=1))
@click.option("--seed", default=1, show_default=True)
@click.option("--workers", default=3, show_default=True, type=click.IntRange(min=1))
def main(faults, seed, workers):
    """Break a throwaway installation again and again, and check that it loses nothing.

    The installation's own log goes to standard error.
    """
    done = drill(count=faults, seed=seed, workers=workers, say=click.echo)
    work = ", ".join(f"{count:,} {resource}" for resource, count in done.items())
    click.echo(f"After {faults} faults, nothing is lost, stuck or doubled: {work}.")


main(prog_name="./run drill")
