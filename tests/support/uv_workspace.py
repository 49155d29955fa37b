"""The files of a small uv workspace, and of a Django project."""

A_TEST = "def test_it(): ...\n"
BUILD = "[build-system]\nrequires = ['hatchling']\n"
WORKSPACE = {
    "pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']\nexclude = ['libs/old']\n",
    "libs/a/pyproject.toml": f"{BUILD}[project]\nname = 'a'\ndependencies = ['attrs']\n"
    "[dependency-groups]\ndev = ['freezegun']\n[tool.pytest.ini_options]\ntestpaths = ['tests']\n"
    "addopts = '-n 2'\n",
    "libs/a/tests/test_it.py": A_TEST,
    "libs/a/tests/sample/pyproject.toml": "[project]\nname = 'sample'\ndependencies = ['no']\n",
    "libs/b/pyproject.toml": "[project]\nname = 'b'\ndependencies = ['a', 'six']\n",
    "libs/b/test_it.py": A_TEST,
    "libs/old/pyproject.toml": f"{BUILD}[project]\nname = 'old'\ndependencies = ['nose']\n",
}
MANAGE = "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'conf')\n"
