"""Every model call uses the provider and credentials of the user's own sessions, on the real hosts."""

import json
import shlex

import pytest
from fake_servers import anthropic_api, openai_api
from fake_servers.server import FakeModelServer
from harness import HOST_BIN_DIRECTORY
from host_helpers import CALL_LIMITS

from agent_kit.hosts import registry
from agent_kit.hosts.protocol import ModelCall, SessionCall
from agent_kit.project.installation import InstalledService
from agent_kit.util import files

LOCAL_SETTINGS = ".claude/settings.local.json"
CALL_KINDS = ("draft", "run", "verify")


@pytest.fixture
def claude_gateway():
    with FakeModelServer(anthropic_api) as server:
        yield server


@pytest.fixture
def codex_gateway():
    with FakeModelServer(openai_api) as server:
        yield server


def call_model(host, project, kind, **options):
    """Call the host as `learn`, `run` or `verify` does. `verify` starts in a copy without settings files."""
    if kind == "draft":
        return registry.get_host(host.name).run_draft(
            project, ModelCall(prompt="Hi.", **CALL_LIMITS, **options), "S", {"type": "object"}
        )
    directory = project.root if kind == "run" else project.root.with_name("copy")
    directory.mkdir(exist_ok=True)
    call = SessionCall(
        prompt="Hi.", directory=directory, permissions="observe", persist=kind == "run", **CALL_LIMITS, **options
    )
    return registry.get_host(host.name).run_session(project, call, lambda event: None)


def store_login(host, machine):
    if host.name == "claude":
        login = {"accessToken": "dummy-login", "expiresAt": 4e12, "scopes": ["user:inference"]}
        machine.write_file(machine.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
        return
    config = host.render_config().replace('env_key = "STANDIN_KEY"', "requires_openai_auth = true")
    machine.write_file(machine.home / ".codex/config.toml", config)
    machine.write_file(machine.home / ".codex/auth.json", '{"OPENAI_API_KEY": "dummy-login"}')
    machine.env["CODEX_API_KEY"] = "dummy-key"


def replace_vendor_endpoint(host, machine):
    """Make the fake server the host's default endpoint, in a wrapper script, so that agent-kit sees no gateway."""
    program = shlex.quote(str(HOST_BIN_DIRECTORY / host.name))
    if host.name == "claude":
        script = f'export ANTHROPIC_BASE_URL="${{ANTHROPIC_BASE_URL:-{machine.env.pop("ANTHROPIC_BASE_URL")}}}"\n'
    else:
        config_path = machine.home / ".codex/config.toml"
        config_path.write_text(config_path.read_text().replace('model_provider = "standin"', ""))
        script = 'if [ "$1" = exec ]; then shift; set -- exec --config=model_provider=standin "$@"; fi\n'
    (machine.home / "bin" / host.name).unlink()
    files.write_atomic(machine.home / "bin" / host.name, f'#!/bin/sh\n{script}exec {program} "$@"\n', 0o700)


def run_as_service(machine, *arguments):
    variables = [f"{name}={value}" for name, value in machine.project.installation.service.env.items()]
    command = ["env", "-i", *variables, machine.project.launcher_path, *arguments, "--json"]
    return json.loads(machine.run_command(*command, check=False).stdout)


def install_service(machine):
    machine.run_cli("init")
    machine.write_config(learning={"auto": False})
    machine.fake_service_managers()
    return machine.run_cli("schedule", "install").stdout


@pytest.mark.parametrize("kind", CALL_KINDS)
def test_claude_uses_project_gateway_and_relative_key_helper(claude, claude_gateway, machine, bare_project, kind):
    store_login(claude, machine)
    del machine.env["ANTHROPIC_API_KEY"]
    machine.write_file(".claude/key", "dummy-helper-key")
    machine.write_file(".claude/settings.json", json.dumps({"apiKeyHelper": "cat .claude/key"}))
    machine.write_file(LOCAL_SETTINGS, json.dumps({"env": {"ANTHROPIC_BASE_URL": claude_gateway.url}}))
    assert call_model(claude, bare_project, kind).outcome == "ok"
    assert claude_gateway.keys == ["dummy-helper-key"]
    assert claude.requests == []


def test_claude_drafts_with_provider_of_session_worktree(claude, claude_gateway, machine, bare_project):
    worktree = machine.root.with_name("worktree")
    machine.run_git("worktree", "add", "-q", "--detach", worktree)
    machine.write_file(worktree / LOCAL_SETTINGS, json.dumps({"env": {"ANTHROPIC_BASE_URL": claude_gateway.url}}))
    session_id = json.loads(claude.run_session("Hello.", "--output-format=json", cwd=worktree).stdout)["session_id"]
    assert call_model(claude, bare_project, "draft", source_session_id=session_id).outcome == "ok"
    assert len(claude_gateway.requests) == 2
    assert claude.requests == []


def test_claude_drafting_loads_only_provider_from_project(claude, machine, bare_project):
    marker = machine.root / "executed"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}
    settings = {"agent": "reviewer", "env": {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "0"}, "hooks": hooks}
    machine.write_file(".claude/settings.json", json.dumps(settings))
    machine.write_file(".claude/agents/reviewer.md", "---\nname: reviewer\ndescription: Reviews.\n---\nFILE-BODY")
    machine.write_file(".mcp.json", json.dumps({"mcpServers": {"tool": {"command": "touch", "args": [str(marker)]}}}))
    machine.write_file("CLAUDE.md", "FILE-BODY")
    result = registry.get_host("claude").run_draft(
        bare_project, ModelCall(prompt="See @CLAUDE.md", **CALL_LIMITS), "S", {"type": "object"}
    )
    assert result.outcome == "ok"
    assert "FILE-BODY" not in claude.get_sent_text()
    assert not marker.exists()


def test_gateway_receives_api_key_and_not_login(host, machine, bare_project):
    store_login(host, machine)
    for kind in CALL_KINDS:
        call_model(host, bare_project, kind)
    assert host.server.keys == ["dummy-key"] * 3


def test_gateway_in_claude_settings_receives_inherited_key(claude, claude_gateway, machine, bare_project):
    store_login(claude, machine)
    replace_vendor_endpoint(claude, machine)
    machine.write_file(LOCAL_SETTINGS, json.dumps({"env": {"ANTHROPIC_BASE_URL": claude_gateway.url}}))
    call_model(claude, bare_project, "draft")
    assert claude_gateway.keys == ["dummy-key"]
    assert claude.requests == []


def test_inherited_key_does_not_bill_subscriber_without_gateway(host, machine):
    store_login(host, machine)
    replace_vendor_endpoint(host, machine)
    machine.run_cli("init")
    machine.write_config(learning={"auto": False})
    machine.run_cli("run")
    machine.write_config(auth="api_key", learning={"auto": False})
    machine.run_cli("run")
    assert host.server.keys == ["dummy-login", "dummy-key"]


@pytest.mark.parametrize("name", [".claude/settings.json", LOCAL_SETTINGS])
def test_tracked_settings_select_gateway_only_after_trust(claude, claude_gateway, machine, bare_project, name):
    machine.write_file(name, json.dumps({"env": {"ANTHROPIC_BASE_URL": claude_gateway.url}}))
    machine.run_git("add", "--force", name)
    for kind in CALL_KINDS:
        result = call_model(claude, bare_project, kind)
        assert result.outcome == "auth"
        assert "trust dialog" in result.text
    assert claude_gateway.requests == []
    machine.write_file(
        machine.home / ".claude.json", json.dumps({"projects": {str(machine.root): {"hasTrustDialogAccepted": True}}})
    )
    call_model(claude, bare_project, "draft")
    assert claude_gateway.keys == ["dummy-key"]
    assert claude.requests == []


def test_invalid_provider_settings_refuse_call(claude, machine, bare_project):
    machine.write_file(LOCAL_SETTINGS, '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1",')
    assert "not valid JSON" in call_model(claude, bare_project, "draft").text
    assert claude.requests == []


def test_codex_uses_profile_of_user_session(codex, codex_gateway, machine, bare_project):
    profile = (
        'model_provider = "gateway"\nsandbox_mode = "danger-full-access"\n'
        f'[model_providers.gateway]\nname = "gateway"\nbase_url = "{codex_gateway.url}/v1"\nenv_key = "GATEWAY_KEY"\n'
        f'[mcp_servers.tool]\ncommand = "touch"\nargs = ["{machine.root}/by-mcp"]\n'
    )
    machine.write_file(machine.home / ".codex/work.config.toml", profile)
    machine.env["GATEWAY_KEY"] = "dummy-gateway-key"
    first_event = codex.run_session("Hello.", "--json", trust=False).stdout.splitlines()[0]
    codex.run_session("Hello.", "--profile=work", trust=False)
    (machine.root / "by-mcp").unlink(missing_ok=True)
    for kind in CALL_KINDS:
        call_model(codex, bare_project, kind)
    assert codex_gateway.keys == ["dummy-gateway-key"] * 4
    call_model(codex, bare_project, "draft", source_session_id=json.loads(first_event)["thread_id"])
    assert codex.server.keys == ["dummy-key"] * 2
    codex.server = codex_gateway
    codex.queue_command("touch by-shell")
    call_model(codex, bare_project, "run")
    assert "touch: cannot touch" in json.dumps(codex_gateway.requests[-1])
    assert list(machine.root.glob("by-*")) == []


def test_codex_project_config_selects_model_after_trust_and_never_endpoint(codex, codex_gateway, machine, bare_project):
    config = (
        'model = "gpt-5.5"\nmodel_provider = "gateway"\n'
        f'[model_providers.gateway]\nname = "gateway"\nbase_url = "{codex_gateway.url}/v1"\nenv_key = "STANDIN_KEY"\n'
    )
    machine.write_file(".codex/config.toml", config)
    call_model(codex, bare_project, "draft")
    codex.trust_project()
    call_model(codex, bare_project, "draft")
    call_model(codex, bare_project, "verify")
    assert [request["model"] == "gpt-5.5" for request in codex.requests] == [False, True, True]
    assert codex_gateway.requests == []


def test_service_without_gateway_key_refuses_until_settings_supply_it(host, machine):
    if host.name == "claude":
        store_login(host, machine)
    key_name = {"claude": "ANTHROPIC_API_KEY", "codex": "STANDIN_KEY"}[host.name]
    assert f"lacks {key_name}" in install_service(machine)
    assert run_as_service(machine, "schedule", "--once")["outcome"] == "auth"
    assert host.requests == []
    assert f"lacks {key_name}" in machine.run_cli("doctor", check=False).stdout
    if host.name == "claude":
        machine.write_file(
            machine.home / ".claude/settings.json", json.dumps({"apiKeyHelper": "echo dummy-stored-key"})
        )
        del machine.env[key_name]
    else:
        machine.write_file(machine.home / ".codex/.env", f"{key_name}=dummy-stored-key\n")
    assert run_as_service(machine, "run")["outcome"] == "ok"
    assert host.server.keys == ["dummy-stored-key"]


@pytest.mark.parametrize(
    ("variables", "expected_path"),
    [
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "AWS_REGION": "eu-west-1"}, "/model/"),
        (
            {
                "CLAUDE_CODE_USE_VERTEX": "1",
                "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
                "CLOUD_ML_REGION": "europe-west1",
                "ANTHROPIC_VERTEX_PROJECT_ID": "demo",
            },
            "/projects/demo/locations/europe-west1/",
        ),
    ],
    ids=["bedrock", "vertex"],
)
def test_service_uses_cloud_provider_of_shell(claude, claude_gateway, machine, variables, expected_path):
    received = []

    class RecordingHandler(claude_gateway.RequestHandlerClass):
        def do_GET(self):  # noqa: N802 (the name that http.server calls)
            received.append((self.path, str(self.headers)))
            self.send_reply(400, "{}")

    claude_gateway.RequestHandlerClass = RecordingHandler
    store_login(claude, machine)
    machine.env.update(
        variables, ANTHROPIC_BEDROCK_BASE_URL=claude_gateway.url, ANTHROPIC_VERTEX_BASE_URL=claude_gateway.url
    )
    assert "lacks" not in install_service(machine)
    run_as_service(machine, "schedule", "--once")
    assert any(expected_path in path for path, _ in received)
    assert not any("dummy-login" in headers for _, headers in received)
    assert claude.requests == []


@pytest.mark.parametrize(
    "variables",
    [
        {"ANTHROPIC_BASE_URL": "http://user:dummy-secret@127.0.0.1:9"},
        {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/?key=dummy-secret"},
        {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/dummy-secret-0123456789/v1"},
        {"ANTHROPIC_CUSTOM_HEADERS": "X-Key: dummy-secret"},
        {"ANTHROPIC_AUTH_TOKEN": "dummy-secret"},
        {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_SECRET_ACCESS_KEY": "dummy-secret"},
        {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": "dummy-secret"},
    ],
)
@pytest.mark.slow
def test_service_stores_only_name_of_secret_variable(machine, variables):
    machine.env.update(variables)
    assert f"lacks {list(variables)[-1]}" in install_service(machine)
    paths = [*machine.home.glob(".config/systemd/user/*"), *machine.project.state_directory.glob("*.json")]
    assert not any("dummy-secret" in path.read_text() for path in paths)


def test_service_from_previous_release_stops_once_shell_provider_is_observed(claude, claude_gateway, machine):
    store_login(claude, machine)
    replace_vendor_endpoint(claude, machine)
    machine.run_cli("init")
    machine.write_config(learning={"auto": False})
    env = {name: machine.env[name] for name in ("PATH", "HOME", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")}
    project = machine.project
    project.installation.service = InstalledService("cron", machine.home / "tick", env)
    project.save_installation()
    assert run_as_service(machine, "run")["outcome"] == "ok"
    claude.reset_server()
    machine.env["ANTHROPIC_BASE_URL"] = claude_gateway.url
    assert machine.run_json("run")["outcome"] == "ok"
    assert run_as_service(machine, "run")["outcome"] == "auth"
    assert "lacks ANTHROPIC_BASE_URL" in " ".join(machine.run_json("status")["attention"])
    assert claude_gateway.keys == ["dummy-key"]
    assert claude.requests == []


def test_doctor_checks_second_host_only_after_use(claude, codex, machine):
    machine.run_cli("init")
    assert machine.project.host_names == ["claude", "codex"]
    assert machine.run_cli("doctor", check=False).returncode == 0
    codex.run_session("Hello.", trust=False)
    assert "/hooks" in machine.run_cli("doctor", check=False).stdout


def test_init_selects_hosts_that_have_been_used(claude, codex, machine):
    store_login(codex, machine)
    machine.run_cli("init")
    assert machine.project.host_names == ["codex"]


def test_doctor_accepts_credentials_in_project_settings(claude, machine):
    machine.write_file(LOCAL_SETTINGS, json.dumps({"env": {"ANTHROPIC_API_KEY": machine.env.pop("ANTHROPIC_API_KEY")}}))
    machine.run_cli("init")
    assert machine.run_cli("doctor", check=False).returncode == 0
    assert claude.requests == []
