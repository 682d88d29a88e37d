"""The built package: it installs outside the checkout, and its manual's commands and links work."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that both are known to be complete."""
    directory = tmp_path_factory.mktemp("build")

    def build_distribution(target, source):
        command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", directory]
        subprocess.run(command, cwd=source, check=True)
        return next(directory.glob("*.whl" if target == "wheel" else "*.tar.gz"))

    with tarfile.open(build_distribution("sdist", REPOSITORY_ROOT)) as sdist:
        sdist.extractall(directory / "source", filter="data")
    return build_distribution("wheel", next((directory / "source").iterdir()))


@pytest.fixture
def installed(machine, wheel):
    """The wheel in an environment of its own, which borrows this one's libraries but not its editable agent-kit."""
    environment = machine.home / "venv"
    machine.run_command(sys.executable, "-m", "venv", "--without-pip", environment)
    machine.run_command(
        sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-deps", "--no-index", wheel
    )
    (next(environment.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    (machine.home / "bin/agent-kit").symlink_to(environment / "bin/agent-kit")
    module_path = machine.run_command(
        environment / "bin/python", "-c", "import agent_kit; print(agent_kit.__file__)"
    ).stdout
    assert module_path.startswith(str(environment))
    return machine


@pytest.mark.parametrize("page", ["README.md", "docs/quickstart.ja.md"])
def test_the_manuals_commands_run_as_written_from_the_wheel(installed, claude, page):
    machine = installed
    machine.run_git("init", "-q", "--bare", remote := machine.home / "remote.git")
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY_ROOT / page).read_text(), re.DOTALL)
    commands = [line for block in blocks for line in block.splitlines() if line.startswith("agent-kit ")]
    assert len(commands) > 5
    (machine.home / "bin/systemctl").symlink_to(shutil.which("true"))  # `schedule install` must not reach the real one
    (machine.home / "bin/launchctl").symlink_to(shutil.which("true"))
    for command in commands:
        machine.run_command(
            "sh",
            "-c",
            command.replace("git@example.com:you/agent-memory.git", str(remote)),
            env={"TMPDIR": machine.home},
        )
    assert "experiences.jsonl" in machine.run_git("-C", remote, "ls-tree", "agent-memory")


def test_the_commands_page_is_current(machine):
    assert (
        machine.run_command(sys.executable, REPOSITORY_ROOT / "docs/commands.py").stdout
        == (REPOSITORY_ROOT / "docs/commands.md").read_text()
    )


def test_links_in_the_manual_resolve():
    for page in (REPOSITORY_ROOT / "README.md", *(REPOSITORY_ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
