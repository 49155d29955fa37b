"""Follow the symbolic links of a tree."""

import posixpath

from proofmill.sandbox.git.tree import LINK, Tree, folders_of

_MAX_LINKS = 8


def follow_links(tree: Tree, path: str) -> list[str]:
    """Return each link on the way to a path, and then the path at which they end."""
    links = []
    for _ in range(_MAX_LINKS):
        on_the_way = [*reversed(list(folders_of(path))), path]
        link = next((each for each in on_the_way if each in tree and tree[each].mode == LINK), None)
        if link is None:
            break
        links.append(link)
        target = tree[link].fetch().decode(errors="replace")
        path = posixpath.normpath(posixpath.join(link, "..", target) + path.removeprefix(link))
    return [*links, path]
