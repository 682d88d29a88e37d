"""Parsing Git's diffs for display."""

from agent_kit.web.diffs import DiffLine, parse_git_diff

DIFF = """\
 3 files changed

diff --git a/a b/c.txt b/a b/c.txt
old mode 100644
new mode 100755
index 1..2
--- a/a b/c.txt
+++ b/a b/c.txt
@@ -7,2 +7,2 @@ heading
 diff --git a/x b/x
--- removed
+++ added
diff --git a/old.md b/docs/new.md
similarity index 100%
rename from old.md
rename to docs/new.md
diff --git a/図.png b/図.png
new file mode 100644
index 0..3
Binary files /dev/null and b/図.png differ
"""


def test_paths_and_changes_without_lines_are_reported():
    assert [(diff.path, diff.notes) for diff in parse_git_diff(DIFF)] == [
        ("a b/c.txt", ["old mode 100644", "new mode 100755"]),
        ("docs/new.md", ["rename from old.md"]),
        ("図.png", ["new file", "binary"]),
    ]


def test_content_that_resembles_a_header_stays_content():
    assert parse_git_diff(DIFF)[0].lines[1:] == [
        DiffLine("context", "diff --git a/x b/x", 7),
        DiffLine("removed", "-- removed", None),
        DiffLine("added", "++ added", 8),
    ]
