"""The name of the repository that mined tasks come from."""

import pytest

from proofmill.harness.bench.mine.miner import repository_name
from proofmill.sandbox.git.read_repository import open_repository
from support.repos import git, make_repo


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("https://user:secret@example.invalid/acme/shop.git", "acme/shop"),
        ("git@example.invalid:acme/shop.git", "acme/shop"),
        ("ssh://git@example.invalid:22/group/acme/shop/", "acme/shop"),
        ("https://user:secret@example.invalid/shop", "local/shop.git"),
        ("/srv/git/other", "local/shop.git"),
    ],
)
def test_a_repository_is_named_after_its_remote(tmp_path, address, name):
    repo = make_repo(tmp_path / "shop.git", {"a.py": ""})
    git(repo, "remote", "add", "origin", address)
    with open_repository(repo) as repository:
        assert repository_name(repository) == name
