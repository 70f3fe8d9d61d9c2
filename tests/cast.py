"""The people in every test."""

from dataclasses import dataclass

from core.models import Organization, User


@dataclass
class Cast:
    acme: Organization
    globex: Organization
    admin: User
    analyst: User  # this one and the next three are members of Acme
    colleague: User
    customer: User
    producer: User
    other_analyst: User  # these two are members of Globex
    other_customer: User

    @classmethod
    def create(cls):
        acme = Organization.objects.create(slug="acme", name="Acme")
        globex = Organization.objects.create(slug="globex", name="Globex")

        def user(email, role, *organizations):
            user = User.objects.create(email=email, role=role, password="!")
            user.organizations.add(*organizations)
            return user

        return cls(
            acme,
            globex,
            user("admin@firm.example", "admin"),
            user("analyst@firm.example", "analyst", acme),
            user("colleague@firm.example", "analyst", acme),
            user("customer@acme.example", "customer", acme),
            user("producer@acme.example", "producer", acme),
            user("other@firm.example", "analyst", globex),
            user("customer@globex.example", "customer", globex),
        )
