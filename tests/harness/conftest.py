import pytest

from support.repos import make_repo
from support.runs import CALC, ITEMS_ONLY


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", CALC, ITEMS_ONLY)
