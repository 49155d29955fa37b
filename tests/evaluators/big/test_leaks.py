"""What counts as left behind by a test."""

import sys
from types import ModuleType

import pytest

from proofmill.evaluators.inside.pytest_leaks import Leaks

SHOP = """\
import argparse, logging

log = logging.getLogger("shop")
app = argparse.Namespace(overrides={}, built=None)
RATE, PLUGINS = 1, {}
PLUGINS["all"] = PLUGINS

class Config:
    debug = False

config = Config()
"""


@pytest.mark.parametrize(
    ("code", "leak"),
    [
        ("RATE = 2", "shop.RATE"),
        ("PLUGINS['new'] = 1", "shop.PLUGINS.new"),
        ("Config.debug = True", "shop.Config.debug"),
        ("config.debug = True", "shop.config.debug"),
        ("app.overrides['user'] = 1", "shop.app.overrides.user"),
        ("patch.setenv('SHOP_MODE', 'x')", "os.environ.SHOP_MODE"),
        ("patch.setattr(argparse, 'FileType', int)", "argparse.FileType"),
        ("RATE = 2; RATE = 1; log.debug('x'); app.built = 1; Config()", None),
    ],
)
def test_leaks(code, leak, monkeypatch):
    shop = ModuleType("shop")
    shop.__file__ = "/work/of/shop/shop.py"
    exec(SHOP, vars(shop))
    monkeypatch.setitem(sys.modules, "shop", shop)
    leaks = Leaks("/work/of/shop")

    exec(f"global RATE; {code}", vars(shop), {"patch": monkeypatch})

    assert leaks.find() == leak
