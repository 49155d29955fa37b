from django.urls import path

from articles import api, pages

urlpatterns = [
    path("api/articles", api.create),
    path("api/articles/<int:key>", api.article),
    path("articles/new/", pages.edit),
    path("articles/<int:key>/", pages.show),
    path("articles/<int:key>/edit/", pages.edit),
]
