from accounts import views
from django.contrib.auth.views import LoginView
from django.urls import path

urlpatterns = [
    path("", views.home),
    path("login/", LoginView.as_view()),
    path("api/users", views.sign_up),
    path("api/tokens", views.log_in),
]
