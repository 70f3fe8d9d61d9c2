"""The sources, work and duties of reports."""

from core import installation, work
from reports import sources
from reports.models import Report
from reports.services import clearing, endings, kinds, making, types
from reports.sources.push import Push
from reports.sources.sql import Sql

sources.register(Push())
sources.register(Sql())
installation.seed(types.install_built_in_types)

work.kind(kinds.RENDER, queue="reports", retries=0, give_up=endings.give_up)(making.render)
work.kind(kinds.COMBINE, queue="combine", retries=0, give_up=endings.give_up)(making.combine)
work.kind(kinds.TIME_OUT, queue="dead-letter", short=True, give_up=endings.give_up)(
    endings.time_out
)
work.kind(kinds.CLEAN_UP, queue="clean-up", short=True, give_up=work.log_and_drop)(
    clearing.clean_up
)
work.kind(kinds.SWEEP, queue="reports", give_up=work.log_and_drop)(clearing.sweep)

work.duty()(endings.send_overdue_to_dead_letter)
work.duty()(clearing.expire_old_files)


@work.duty(every=24 * 3600)
def sweep_reports() -> None:
    if Report.objects.exists():
        work.add(kinds.SWEEP, "reports")
