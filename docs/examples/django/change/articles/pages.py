from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.shortcuts import get_object_or_404, redirect, render

from articles.forms import ArticleForm
from articles.models import Article


def show(request, key):
    article = get_object_or_404(Article, pk=key)
    context = {"article": article, "may_edit": article.may_be_edited_by(request.user)}
    return render(request, "articles/show.html", context)


@login_required
def edit(request, key=None):
    article = get_object_or_404(Article, pk=key) if key else Article(author=request.user)
    if not article.may_be_edited_by(request.user):
        raise PermissionDenied
    form = ArticleForm(request.POST or None, instance=article)
    if form.is_valid():
        return redirect(f"/articles/{form.save().pk}/")
    return render(request, "articles/edit.html", {"form": form})
