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
        )
    ]
