from django.db import migrations


class Migration(migrations.Migration):
    """The runs of `x.JSON` and `x.JSON.json` shared their workers' files. Each gets its own."""

    dependencies = [("workflows", "0001_initial")]

    operations = [
        migrations.RunSQL(
            r"""
            UPDATE workflows_worker SET unwritten = true WHERE run_id IN (
                SELECT id FROM workflows_run WHERE file_name ~ '\.(?!json)[jJ][sS][oO][nN]'
            )
            """,
            migrations.RunSQL.noop,
        ),
        # A former name that is now no worker's would be written again for ever, if it was deleted.
        migrations.RunSQL(
            r"""
            WITH renamed AS (
                SELECT worker.id, format('workers/%s-%s.json', file_name, "order") AS path
                FROM workflows_worker AS worker JOIN workflows_run AS run ON run.id = run_id
                WHERE file_name ~ '\.(?!json)[jJ][sS][oO][nN](\.json)*$'
            )
            DELETE FROM workflows_statefile
            WHERE worker_id IN (SELECT id FROM renamed) AND path NOT IN (SELECT path FROM renamed)
            """,
            migrations.RunSQL.noop,
        ),
    ]
