"""Trees in memory: their text, and their overlays."""

import ast

import pytest

from proofmill.sandbox.git.tree import LINK, Entry, Tree


def text_of(name, data):
    return Tree({name: Entry.of(data)}).text(name)


@pytest.mark.parametrize(
    "source",
    [
        'x = "é"\r\n'.encode("utf-8-sig"),
        '# coding: latin-1\nx = "é"\n'.encode("latin-1"),
        '#!/usr/bin/python\n# -*- coding: cp1251 -*-\nx = "Скидка"\n'.encode("cp1251"),
        '# coding: latin-1\nx = "é"\n'.encode(),
        b"# coding: utf-7\n# comment+AAo-hidden = 1\n",
        b"# coding: unicode_escape\n# comment\\nhidden = 1\n",
        b"#\r# coding: utf-7\r# comment+AAo-hidden = 1\r",
        b"# coding: raw_unicode_escape \xff\n# comment\\u000ahidden = 1\n",
        b"x = 1\n# coding: utf-7\n# comment+AAo-hidden = 1\n",
        b"\n\n# coding: utf-7\n# comment+AAo-hidden = 1\n",
        b"# comment\rx = 1\n",
    ],
)
def test_python_source_is_read_as_python_reads_it(source):
    from_text = ast.dump(ast.parse(text_of("a.py", source)), include_attributes=True)
    assert from_text == ast.dump(ast.parse(source), include_attributes=True)


@pytest.mark.parametrize(
    "source",
    [
        b"# coding: no-such-codec\nx = 1\n",
        b"# coding: rot13\nx = 1\n",
        b"# coding: ascii\nx = 1  # \xff\n",
        b"# coding: unicode_escape\nx = 1  # \\ud800\n",
        "x = 1\n".encode("utf-16"),
    ],
)
def test_source_that_python_refuses_is_still_text(source):
    assert b"x = 1" in text_of("a.py", source).encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_other_files_are_decoded_by_their_content(encoding):
    text = "Скидка действует до конца недели.\n"
    assert text_of("notes.txt", text.replace("\n", "\r\n").encode(encoding)) == text


def test_zero_bytes_in_a_comment_do_not_hide_the_rest_of_a_file():
    data = b"// eslint-disable\n/* " + "filler text ".encode("utf-16-le") * 50 + b" */"
    assert "eslint-disable" in text_of("a.js", data)


def test_a_binary_or_missing_file_is_no_error():
    assert "PNG" in text_of("a.png", b"\x89PNG\r\n\x1a\n\0\0\0")
    assert Tree().text("missing") == ""


def test_links_are_followed_only_inside_the_tree():
    links = {"d/in": b"../a", "out": b"../a", "loop": b"loop"}
    tree = Tree().overlay({path: Entry.of(target, LINK) for path, target in links.items()})
    tree = tree.overlay({"a": "text"})
    assert [tree.read(path) for path in links] == [b"text", None, None]


def test_an_overlay_removes_what_is_in_the_way_of_a_new_file():
    tree = Tree().overlay({"file": "1", "folder/a": "1", "gone": "1", "kept": "1"})
    changed = tree.overlay({"file/a": "2", "folder": "2", "gone": None})
    assert sorted(changed) == ["file/a", "folder", "kept"]
    assert tree.differences(changed) == ["file", "file/a", "folder", "folder/a", "gone"]
