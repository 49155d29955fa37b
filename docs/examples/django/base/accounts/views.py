import json

from django.contrib.auth import authenticate
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core import signing
from django.http import JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST


@login_required
def home(request):
    return render(request, "home.html", {"user": request.user})


@csrf_exempt
@require_POST
def sign_up(request):
    given = json.loads(request.body)
    user = User.objects.create_user(given["username"], password=given["password"])
    return JsonResponse({"username": user.username}, status=201)


@csrf_exempt
@require_POST
def log_in(request):
    given = json.loads(request.body)
    user = authenticate(username=given["username"], password=given["password"])
    if user is None:
        return JsonResponse({"error": "Wrong name or password."}, status=401)
    return JsonResponse({"token": signing.dumps(user.pk)})


def bearer(request):
    """The user whose token the request carries, or None."""
    try:
        key = signing.loads(request.headers.get("Authorization", "").removeprefix("Token "))
    except signing.BadSignature:
        return None
    return User.objects.filter(pk=key).first()
