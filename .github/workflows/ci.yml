name: CI
on:
  push:
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # weekly, against the latest release of each dependency
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v5
        with:
          node-version-file: .node-version
      - name: Let the hosts' sandboxes create user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
