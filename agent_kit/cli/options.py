"""Parameters that several commands accept."""

from agent_kit.cli.parameters import Argument, Option
from agent_kit.util.light_typing import Annotated

IdArgument = Annotated[str, Argument(metavar="ID", help="The id, or an unambiguous prefix of it.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, Option("--yes", "-y", help="Skip the confirmation prompt.")]
RemoteOption = Annotated[str | None, Option(metavar="URL", help="The private Git repository that memory syncs with.")]
BranchOption = Annotated[str | None, Option(metavar="NAME", help="The remote branch. Default: agent-memory.")]
GlobalOption = Annotated[bool, Option("--global", help="Use the user scope, which applies in every project.")]
SharedRemoteOption = Annotated[bool, Option("--yes", "-y", help="Accept a --remote that the project also uses.")]
