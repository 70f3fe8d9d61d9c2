from django import template

from collections_app import trouble

register = template.Library()
register.filter(trouble.remedies)


@register.simple_tag(takes_context=True)
def told(context: template.RequestContext, message: str) -> str:
    """The admin has a provider's error as it came, and the portal has what it means."""
    page = context.request.resolver_match
    return message if page and page.namespace == "admin" else trouble.plainly(message)
