"""Running a shell command that executes the agent's code, such as `run.check`, with no more access than the agent."""

from collections.abc import Callable, Mapping
from pathlib import Path

from agent_kit.hosts import environment, os_sandbox, private_repository, sandbox_policy
from agent_kit.hosts.protocol import CommandCall
from agent_kit.hosts.sandbox_policy import PathModes
from agent_kit.project import Project
from agent_kit.util.processes import ProcessResult, run_process

type PrefixBuilder = Callable[[CommandCall, PathModes, Mapping[str, str]], list[str]]


def run_command(project: Project, call: CommandCall, build_host_prefix: PrefixBuilder | None = None) -> ProcessResult:
    """Run `call` in the operating system's sandbox.

    At `full`, or if that is unavailable, the command has the same restrictions as the host's own commands: the sandbox
    that `build_host_prefix` starts, or none.
    """
    with environment.create_cache_directory() as cache_directory:
        env = environment.build_host_environment(call.env)
        if call.permissions != "full":
            secret_names = environment.list_secret_variables(env)
            env = {name: value for name, value in env.items() if name not in secret_names}
        env |= environment.build_cache_variables(cache_directory)
        env["TMPDIR"] = str(cache_directory)
        modes = sandbox_policy.build_path_modes(project, call.directory, call.permissions, env)
        mount = private_repository.prepare_mount(project, call.directory, call.permissions, env)
        modes |= mount.path_modes
        modes[cache_directory] = "write"

        prefix = []
        if call.permissions != "full" and os_sandbox.is_available(env):
            tool_paths = [Path.home().resolve(), *sandbox_policy.list_runtime_paths(project, env)]
            prefix = os_sandbox.build_command_prefix(modes, tool_paths)
        elif build_host_prefix:
            prefix = build_host_prefix(call, modes, env)
        return run_process(
            [*mount.command_prefix, *prefix, *environment.build_shell_command(call.command, call.directory)],
            cwd=call.directory,
            env=env,
            timeout=call.timeout,
            crash_recovery=call.crash_recovery,
        )
