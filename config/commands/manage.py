import click

from config.start import configure


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run any Django command."""
    from django.core.management import execute_from_command_line

    configure()
    execute_from_command_line(["bailee manage", *arguments])
