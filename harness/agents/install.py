"""Installs an agent program beside an environment, once, sharing no package with it."""

from collections.abc import Callable, Mapping, Sequence

from packaging.specifiers import SpecifierSet

from proofmill.harness.agents.cli_agent import CliAgent, agent_home, with_agent_on_path
from proofmill.sandbox import cache
from proofmill.sandbox.env.node import install_node
from proofmill.sandbox.exec.package_registries import clean_log, online_variables
from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxError

_FORMAT = 1
_NODE = "22"
_SECONDS = 1800


def install_agent(
    backend: Backend, program: CliAgent, parent: str | None, say: Callable[[str], None]
) -> str | None:
    """The key of an environment that holds both `parent` and the program."""
    agent, preset = program.agent, program.preset
    pip = agent.pip or list(preset.pip if preset else ())
    npm = agent.npm or list(preset.npm if preset else ())
    if not (pip or npm):
        return parent
    warm_up = preset.warm_up if preset else "true"

    def install(sandbox: Sandbox) -> None:
        installer = _Installer(sandbox, program.name)
        if pip:
            installer.pip(pip, _interpreter(backend, preset.python if preset else ">=3.10"))
        if npm:
            installer.npm(npm)
        installer.shell(warm_up, (), preset.variables if preset else {})

    key = cache.key_of(_FORMAT, "agent", backend.identity(), parent, pip, npm, warm_up)
    with cache.lock(key):
        if not backend.has_environment(key):
            say(f"Installing {', '.join([*pip, *npm])}.")
            backend.build_environment(key, install, parent)
    return key


def _interpreter(backend: Backend, wanted: str) -> str:
    """A path inside the sandbox or, where none fits, a request for uv to fetch one."""
    at_hand = backend.interpreters().items()
    return next((path for version, path in at_hand if version in SpecifierSet(wanted)), wanted)


class _Installer:
    def __init__(self, sandbox: Sandbox, name: str) -> None:
        self._sandbox, self._name = sandbox, name
        self._home = agent_home(sandbox.layout)
        self._online = online_variables(sandbox)

    def pip(self, packages: Sequence[str], python: str) -> None:
        """Only the first package's commands go on the PATH."""
        places = {
            "UV_TOOL_DIR": f"{self._home}/tools",
            "UV_TOOL_BIN_DIR": f"{self._home}/bin",
            "UV_PYTHON_INSTALL_DIR": f"{self._home}/python",
            "UV_CACHE_DIR": f"{self._home}/cache",  # On disk: the temporary folder is memory.
        }
        argv = [self._sandbox.layout.uv, "tool", "install", "--no-config", "--python", python]
        argv += [*(f"--with={package}" for package in packages[1:]), "--", packages[0]]
        self.shell('"$@" && rm -rf cache', argv, self._online | places)

    def npm(self, packages: Sequence[str]) -> None:
        """With the project's own Node, if it has one."""
        folder = f"{self._sandbox.layout.env}/node/bin"
        if not self._sandbox.run(["test", "-x", f"{folder}/npm"], timeout=60).ok:
            install_node(self._sandbox, _NODE)
        install = 'npm install --global --prefix "$PWD" -- "$@"'
        self.shell(install, packages, self._online)

    def shell(self, command: str, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        """Nothing that the project has installed is on the PATH."""
        script = f'mkdir -p "$PROOFMILL_AGENT_HOME" && cd "$PROOFMILL_AGENT_HOME" && {command}'
        ours = {"PROOFMILL_AGENT_HOME": self._home, "PATH": self._sandbox.layout.system_path}
        done = self._sandbox.run(
            ["sh", "-c", with_agent_on_path(script), "sh", *arguments],
            timeout=_SECONDS,
            variables={**variables, **ours},
            merge_output=True,
        )
        if not done.ok:
            raise SandboxError(
                f"The installation of {self._name} {done.ending}. Check the network, your index "
                f"settings, and `pip` or `npm` in its table.\n{clean_log(done.output)[-2000:]}"
            )
