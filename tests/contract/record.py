"""Record `fixtures/format-1/` and `contract/expected/` from the agent-kit in the virtual environment given."""

import json
import re
import sys
import tempfile
from pathlib import Path

import format_1
import harness

from contract import schemas
from contract.scenario import Scenario


def write_expected(name, value):
    text = json.dumps(value, ensure_ascii=False, indent=1)
    (schemas.EXPECTED_DIRECTORY / f"{name}.json").write_text(text + "\n")


def collect_options(machine, command=""):
    help_text = schemas.read_help(machine, command)
    options = {command: schemas.parse_options(help_text)}
    command_list = help_text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"(?m)^  (\w+)", command_list):
        options |= collect_options(machine, f"{command} {name}".strip())
    return options


def record_release(environment_directory):
    harness.AGENT_KIT = environment_directory / "bin/agent-kit"
    python = harness.AGENT_KIT.read_text().splitlines()[0].removeprefix("#!")
    with tempfile.TemporaryDirectory() as directory:
        scenario = Scenario(Path(directory).resolve())
        scenario.run_all_steps()
        format_1.save_project(scenario.machine, python, scenario.ids)
        write_expected("stored_keys", schemas.infer_stored_schemas(scenario.machine.root))
        scenario.uninstall_project()
        write_expected("json_keys", schemas.infer_output_schemas(scenario.outputs))
        write_expected("options", collect_options(scenario.machine))


if __name__ == "__main__":
    record_release(Path(sys.argv[1]).absolute())
