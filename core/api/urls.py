from rest_framework.routers import SimpleRouter

from core.api.organizations import Organizations

router = SimpleRouter()
router.register("organizations", Organizations, "organization")
urlpatterns = router.urls
