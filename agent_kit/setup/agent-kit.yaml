# What agent-kit may do on this machine. Never commit this file. Changes apply without a restart.
language: en              # of the briefing and the prompts: en or ja
# agent: claude           # which host runs and drafts, where both are set up
# auth: api_key           # use an inherited API key even where there is a subscription login
# notify: mail -s agent-kit you@example.com   # gets each message on stdin

run:
  timeout: 25m
  permissions: edit       # observe, edit or full
  autonomy: 3             # 1 does what is listed, 2 lays out options, 3 decides and acts, 4 sets its own goals
  session: fresh          # or continue
  # allow: ["Bash(npm test *)"]
  # model: sonnet
  # Installs dependencies in a job's worktree, and tests the work of each run:
  # setup: COMMAND
  # check: COMMAND
  # auto_apply: true      # apply a run's work to the checkout unless its check failed

schedule:
  every: 30m
  # cron: "0 9-17 * * 1-5"   # replaces `every`
  # timezone: Asia/Tokyo
  # quiet_hours: 23:00-07:00

# jobs:                   # named jobs replace schedule.every and schedule.cron
#   triage:
#     prompt: Fix one of the failing tests.
#     every: 1h           # or cron; with neither, only `agent-kit run triage` starts it
#     when: "! npm test"  # no model is called unless this exits with 0

limits:                   # per machine; runs, drafting and `verify` share them
  run_usd: 2
  day_usd: 10
  day_runs: 48
  day_drafts: 20
  # run_tokens: 2000000   # Codex reports tokens, not dollars
  # day_tokens: 10000000
  # draft_percent: 10     # of the daily cap, kept for drafting
  # usage_percent: 80     # with a subscription, scheduled calls wait above this

learning:
  auto: true              # false leaves drafting to `agent-kit learn`
  sync_sessions: false    # true sends redacted sessions to the remote too
  # drafter: offline      # claude, codex, or offline, which needs no model

recall:
  on_prompt: true         # add up to three related entries to each prompt
