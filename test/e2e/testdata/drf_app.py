"""A Django REST framework API on the library's stock routers and views.

Usage: drf_app.py DATABASE_FILE HOST:PORT
"""
import sys

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["rest_framework"],
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}},
    REST_FRAMEWORK={
        # The browsable API has a random CSRF token in each page, so its pages cannot be compared.
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "UNAUTHENTICATED_USER": None,
        "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
        "PAGE_SIZE": 2,
    },
)
django.setup()

from django.core.management import call_command
from django.db import connection, models
from rest_framework import decorators, response, routers, serializers, viewsets


# Cascading deletes find only the models of an installed app, so these borrow its label.
class Group(models.Model):
    slug = models.SlugField(unique=True)

    class Meta:
        app_label, db_table, ordering = "rest_framework", "teams", ["id"]


class User(models.Model):
    name = models.TextField()
    group = models.ForeignKey(Group, models.CASCADE, null=True)

    class Meta:
        app_label, db_table, ordering = "rest_framework", "users", ["id"]


class GroupSerializer(serializers.HyperlinkedModelSerializer):
    class Meta:
        model, fields = Group, ["url", "slug"]
        extra_kwargs = {"url": {"lookup_field": "slug"}}


class UserSerializer(serializers.HyperlinkedModelSerializer):
    initials = serializers.HyperlinkedIdentityField("user-initials")

    class Meta:
        model, fields = User, ["url", "name", "group", "initials"]
        extra_kwargs = {"group": {"lookup_field": "slug"}}


class GroupViewSet(viewsets.ModelViewSet):
    queryset, serializer_class, lookup_field = Group.objects.all(), GroupSerializer, "slug"


class UserViewSet(viewsets.ModelViewSet):
    queryset, serializer_class = User.objects.all(), UserSerializer

    @decorators.action(detail=True)
    def initials(self, request, **kwargs):
        return response.Response(self.get_object().name[:1])

    @decorators.action(detail=False)
    def newest(self, request, **kwargs):
        return response.Response(self.get_serializer(User.objects.last()).data)


router = routers.DefaultRouter()
router.register("users", UserViewSet)
router.register("groups", GroupViewSet)
urlpatterns = router.urls

with connection.schema_editor() as editor:
    editor.create_model(Group)
    editor.create_model(User)
staff = Group.objects.create(slug="staff")
User.objects.bulk_create(User(name=name, group=staff) for name in ["ann", "bob", "cy"])
call_command("runserver", sys.argv[2], use_reloader=False)
