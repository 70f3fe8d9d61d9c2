from rest_framework.routers import SimpleRouter

from collections_app.api.collections import Collections
from collections_app.api.connections import Connections, Connectors

router = SimpleRouter()
router.register("connectors", Connectors, "connector")
router.register("connections", Connections, "connection")
router.register("collections", Collections, "collection")
urlpatterns = router.urls
