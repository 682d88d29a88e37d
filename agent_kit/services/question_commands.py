"""The `answer` command: close a question, and keep both texts for the next sessions and runs."""

from agent_kit.memory import working_memory, writer
from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.services.memory_commands import open_command_transaction
from agent_kit.util.errors import KitError


def answer_question(project: Project, question_id: str, text: str) -> str:
    """Store the open question `question_id` and its answer `text` as an experience, and return the experience's id."""
    require_user("answer a question")
    text = writer.require_text(text, "answer")
    with open_command_transaction(project, "Answer", question_id) as origin:
        questions = working_memory.list_questions(working_memory.load_sections(project))
        question = next((question for question in questions if question.id == question_id), None)
        if question is None:
            raise KitError(f"There is no open question {question_id!r}. `agent-kit status` shows their ids.")
        experience = {"type": "answer", "description": f"Q: {question.text}\nA: {text}", "question": question_id}
        user_origin = origin._replace(author="person")  # inside a session, the host has asked the user to confirm
        (entry_id,) = writer.add_experiences(project, user_origin, [experience])
        working_memory.close_question(project, question.text)
    return entry_id
