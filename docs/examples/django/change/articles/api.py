import json

from accounts.views import bearer
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from articles.forms import ArticleForm
from articles.models import Article


@csrf_exempt
@require_POST
def create(request):
    return _save(request, Article(author=bearer(request)), 201)


@csrf_exempt
@require_http_methods(["GET", "PUT"])
def article(request, key):
    found = get_object_or_404(Article, pk=key)
    return _as_json(found, 200) if request.method == "GET" else _save(request, found, 200)


def _save(request, article, status):
    if (user := bearer(request)) is None:
        return JsonResponse({"error": "Log in first."}, status=401)
    if not article.may_be_edited_by(user):
        return JsonResponse({"error": "Only its author may edit an article."}, status=403)
    form = ArticleForm(json.loads(request.body), instance=article)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    return _as_json(form.save(), status)


def _as_json(article, status):
    fields = {"id": article.pk, "title": article.title, "author": article.author.username}
    return JsonResponse(fields, status=status)
