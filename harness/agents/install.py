"""Installs a command-line agent on top of an environment, sharing no package with it."""

import logging
from collections.abc import Callable, Mapping, Sequence

from packaging.specifiers import SpecifierSet

from proofmill.harness.agents.agent_command import CliAgent, agent_home, with_agent_on_path
from proofmill.harness.agents.presets import Preset
from proofmill.sandbox import cache
from proofmill.sandbox.env.node_and_rust import install_node
from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxError
from proofmill.sandbox.package_registries import clean_log, online_variables

logger = logging.getLogger(__name__)

_CACHE_FORMAT = 1
_NODE_VERSION = "22"
_TIMEOUT = 1800
_NO_PRESET = Preset(providers={}, warm_up="true")


def install_agent(
    backend: Backend, agent: CliAgent, parent: str | None, say: Callable[[str], None]
) -> str | None:
    """Return the key of an environment that holds `parent` and the agent, building it once."""
    preset = agent.preset or _NO_PRESET
    pip = agent.settings.pip or list(preset.pip)
    npm = agent.settings.npm or list(preset.npm)
    if not pip and not npm:
        return parent

    def install(sandbox: Sandbox) -> None:
        installer = _AgentInstaller(sandbox, agent.name)
        if pip:
            installer.install_pip_packages(pip, _find_interpreter(backend, preset.python))
        if npm:
            installer.install_npm_packages(npm)
        installer.run(preset.warm_up, (), preset.variables)

    key = cache.key_of(_CACHE_FORMAT, "agent", backend.identity(), parent, pip, npm, preset.warm_up)
    with cache.lock(key):
        if backend.has_environment(key):
            logger.debug("Using the cached installation %s of %s", key, agent.name)
        else:
            say(f"Installing {', '.join([*pip, *npm])}.")
            backend.build_environment(key, install, parent)
    return key


def _find_interpreter(backend: Backend, specifier: str) -> str:
    """Return the path of a matching Python, or else the specifier, so that uv fetches one."""
    for version, path in backend.interpreters().items():
        if version in SpecifierSet(specifier):
            return path
    return specifier


class _AgentInstaller:
    """Runs installation commands in the agent's own folder."""

    def __init__(self, sandbox: Sandbox, name: str) -> None:
        self._sandbox = sandbox
        self._name = name
        self._home = agent_home(sandbox.layout)
        self._online_variables = online_variables(sandbox)

    def install_pip_packages(self, packages: Sequence[str], python: str) -> None:
        """Install the packages as one uv tool. Only the first one's commands go on the PATH."""
        folders = {
            "UV_TOOL_DIR": f"{self._home}/tools",
            "UV_TOOL_BIN_DIR": f"{self._home}/bin",
            "UV_PYTHON_INSTALL_DIR": f"{self._home}/python",
            "UV_CACHE_DIR": f"{self._home}/cache",  # On disk: the temporary folder is in memory.
        }
        argv = [self._sandbox.layout.uv, "tool", "install", "--no-config", "--python", python]
        argv += [f"--with={package}" for package in packages[1:]]
        argv += ["--", packages[0]]
        self.run('"$@" && rm -rf cache', argv, self._online_variables | folders)

    def install_npm_packages(self, packages: Sequence[str]) -> None:
        """Install the packages with the project's own Node, or with a new one if it has none."""
        npm = f"{self._sandbox.layout.env}/node/bin/npm"
        if not self._sandbox.run(["test", "-x", npm], timeout=60).ok:
            install_node(self._sandbox, _NODE_VERSION)
        self.run('npm install --global --prefix "$PWD" -- "$@"', packages, self._online_variables)

    def run(self, command: str, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        """Run a shell command, with nothing that the project installed on the PATH."""
        script = f'mkdir -p "$PROOFMILL_AGENT_HOME" && cd "$PROOFMILL_AGENT_HOME" && {command}'
        result = self._sandbox.run(
            ["sh", "-c", with_agent_on_path(script), "sh", *arguments],
            timeout=_TIMEOUT,
            variables={
                **variables,
                "PROOFMILL_AGENT_HOME": self._home,
                "PATH": self._sandbox.layout.system_path,
            },
            merge_output=True,
        )
        if not result.ok:
            raise SandboxError(
                f"The installation of {self._name} {result.ending}. Check the network, your index "
                f"settings, and `pip` or `npm` in its table.\n{clean_log(result.output)[-2000:]}"
            )
