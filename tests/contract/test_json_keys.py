"""The `--json` keys, exit codes and stored keys of release 0.1.0. `Scenario` checks the exit code of each command."""

import pytest

from contract import schemas
from contract.scenario import Scenario, has_hosts


@pytest.mark.host
@pytest.mark.skipif(not has_hosts(), reason="the hosts are not installed in .hosts")
def test_released_keys_and_stored_text_are_still_written(tmp_path, subtests):
    """One test with subtests, so that parallel workers do not each repeat the scenario."""
    scenario = Scenario(tmp_path)
    scenario.run_all_steps()
    root = scenario.machine.root

    with subtests.test("stored keys"):
        assert schemas.find_missing_keys(schemas.load_expected("stored_keys"), schemas.infer_stored_schemas(root)) == []
    with subtests.test("pause reasons"):
        assert scenario.pause_reasons == ["3 runs in a row failed.", "you paused it."]
    with subtests.test("working memory markers"):
        working_memory = (root / "memory/working_memory.md").read_text()
        assert "\nFrom the transcript, not wrapped up:\n" in working_memory
        assert "\nFrom the transcript, after that wrap-up:\n" in working_memory
        assert "\n## Questions for the person\n" in working_memory
        assert working_memory.count("\n## Hand-off ") >= 3

    scenario.uninstall_project()
    with subtests.test("--json keys"):
        output_schemas = schemas.infer_output_schemas(scenario.outputs)
        assert schemas.find_missing_keys(schemas.load_expected("json_keys"), output_schemas) == []


def test_every_command_with_json_option_has_recorded_keys():
    recorded_commands = schemas.load_expected("json_keys")
    for command, options in schemas.load_expected("options").items():
        if "--json" in options:
            assert any(f"{label} ".startswith(f"{command} ") for label in recorded_commands), command


@pytest.mark.parametrize(
    ("output", "missing_keys"),
    [
        ({"rows": [{"id": "a", "added": 1}]}, []),
        ({"rows": [{"renamed": "a"}]}, ["list: $.rows[].id string"]),
        ({"rows": [{"id": 1}]}, ["list: $.rows[].id string"]),
    ],
)
def test_comparison_allows_only_added_keys(output, missing_keys):
    expected_schemas = schemas.infer_output_schemas({"list": [{"rows": [{"id": "a"}]}]})
    actual_schemas = schemas.infer_output_schemas({"list": [output]})
    assert schemas.find_missing_keys(expected_schemas, actual_schemas) == missing_keys
