from django.forms import modelform_factory

from articles.models import Article

ArticleForm = modelform_factory(Article, fields=["title"])
