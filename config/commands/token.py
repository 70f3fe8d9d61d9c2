import click

from config.start import installation


@click.group()
def token() -> None:
    """Manage API tokens."""


@token.command()
@click.argument("email")
@click.option("--name", default="", help="What the token is for.")
@click.option("--days", default=90, show_default=True, help="Days until it expires.")
def create(email: str, name: str, days: int) -> None:
    """Print a new API token for a user."""
    with installation():
        from core import tokens
        from core.models import User
        from core.roles import SYSTEM

        user = User.objects.filter(email=email.strip().lower(), is_active=True).first()
        if user is None:
            raise click.ClickException(f"There is no active user {email}.")
        click.echo(tokens.create(actor=SYSTEM, user=user, name=name, days=days))
