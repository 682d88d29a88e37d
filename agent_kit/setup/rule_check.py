"""The `doctor` check that the rules installed in a checkout are in a file that each host loads."""

from collections.abc import Iterator

from agent_kit.hosts import instruction_files, registry
from agent_kit.hosts.protocol import Host, Problem
from agent_kit.learning.candidates import store
from agent_kit.learning.install import codex_override, rules_block
from agent_kit.learning.install.change_set import ChangeSet
from agent_kit.project import Project


def check_rules_are_loaded(project: Project) -> Iterator[Problem]:
    """Yield a problem for each host that does not load all of the installed rules."""
    changes = ChangeSet(project)
    candidates = store.load_candidates(project).values()
    approved_rules = [
        candidate for candidate in candidates if candidate.kind == "rule" and candidate.state == "adopted"
    ]
    installed_rules = [rule for rule in approved_rules if changes.is_installed(rule, everywhere=False)]
    for host in registry.list_hosts(project):
        loaded_text = _read_loaded_text(project, host, changes)
        missing_rules = [rule for rule in installed_rules if not rules_block.find_rule(loaded_text, rule.id)]
        if not missing_rules:
            continue
        if all(changes.is_installed(rule, everywhere=True) for rule in missing_rules):
            fix = f"Remove the instruction file from `claudeMdExcludes` in {host.title}'s settings."
        else:
            fix = "Run `agent-kit rules --apply`."
        rule_ids = ", ".join(rule.id for rule in missing_rules)
        yield Problem(f"{host.title} loads no instruction file that holds these approved rules: {rule_ids}.", fix)


def _read_loaded_text(project: Project, host: Host, changes: ChangeSet) -> str:
    """Return the concatenated instruction files that `host` loads."""
    paths = host.list_loaded_files(project.checkout)
    override_path = changes.override_path
    if override_path.resolve() in paths and codex_override.is_managed_override(changes.read_file(override_path)):
        paths.add(changes.shadowed_path)  # the override's copy of AGENTS.md has no rule IDs
    return "\n".join(map(instruction_files.read_text_or_empty, paths))
