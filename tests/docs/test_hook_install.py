"""The examples of `hook install` and `hook uninstall`."""

from support.repos import git

from .manual import uses


@uses(install="hook.md#the-stop-hook", uninstall="hook.md#the-stop-hook:2")
def test_the_hook_is_installed_and_uninstalled(repo, terminal, install, uninstall):
    terminal.type(install)
    assert "proofmill hook --agent claude" in (repo / ".claude/settings.json").read_text()
    terminal.type(uninstall)
    assert git(repo, "status", "--porcelain") == ""
