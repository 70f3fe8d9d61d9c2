from rest_framework.routers import SimpleRouter

from reports.api.report_types import ReportTypes
from reports.api.reports import Reports

router = SimpleRouter()
router.register("report-types", ReportTypes, "report-type")
router.register("reports", Reports, "report")
urlpatterns = router.urls
