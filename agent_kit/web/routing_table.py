"""The routes of the web UI, relative to the server's random base path."""

from agent_kit.web import (
    routes_entry_forms,
    routes_goals,
    routes_inbox,
    routes_memory,
    routes_records,
    routes_review,
    routes_rules,
    routes_run_review,
    routes_runs,
    routes_search,
)
from agent_kit.web.responses import RouteHandler

GET_ROUTES: dict[str, RouteHandler] = {
    "": routes_inbox.show_inbox,
    "item": routes_review.show_candidate,
    "rules": routes_rules.show_rules,
    "runs": routes_runs.show_runs,
    "run": routes_run_review.show_run,
    "memory": routes_memory.show_overview,
    "diary": routes_memory.show_diary,
    "notes": routes_memory.show_entries,
    "files": routes_memory.show_files,
    "goals": routes_goals.show_goals,
    "goal": routes_goals.show_goal_form,
    "search": routes_search.show_search_results,
    "show": routes_records.show_record,
    "correct": routes_entry_forms.show_correction_form,
    "forget": routes_entry_forms.show_deletion_form,
    "forgotten": routes_entry_forms.show_deletion_result,
}
POST_ROUTES: dict[str, RouteHandler] = {
    "correct": routes_entry_forms.submit_correction,
    "pin": routes_entry_forms.submit_pin,
    "forget": routes_entry_forms.submit_deletion,
    "goals": routes_goals.submit_goal_list,
    "goal": routes_goals.submit_goal_form,
    "inbox": routes_inbox.submit_inbox,
    "apply": routes_run_review.submit_apply,
    "discard": routes_run_review.submit_discard,
    "decide": routes_review.submit_decision,
    "edit": routes_review.submit_draft,
    "revert": routes_review.submit_draft_revert,
    "global": routes_review.submit_global_location,
}
