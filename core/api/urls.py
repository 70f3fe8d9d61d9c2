from rest_framework.routers import SimpleRouter

from core.api.organizations import Organizations
from core.api.webhooks import Deliveries, Webhooks

router = SimpleRouter()
router.register("organizations", Organizations, "organization")
router.register("webhooks", Webhooks, "webhook")
router.register("webhook-deliveries", Deliveries, "webhook-delivery")
urlpatterns = router.urls
