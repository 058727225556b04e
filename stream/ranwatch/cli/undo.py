from typing import Annotated

from typer import Argument

from ranwatch.cli.options import Note
from ranwatch.settings import KafkaSettings


def undo(
    action_ids: Annotated[
        list[str], Argument(metavar="ACTION_ID...", help="The ids from `ranwatch actions`.")
    ],
    kafka: KafkaSettings,
    note: Note = "",
) -> None:
    """Undo an acknowledgement or an accept, or end maintenance early."""
    from ranwatch import actions
    from ranwatch.kafka.action_log import read_actions, write_actions
    from ranwatch.tools.lookup import find_action
    from ranwatch.views.actions import receipt

    given = read_actions(kafka)
    named = dict.fromkeys(find_action(given, id) for id in action_ids)
    if again := actions.undone(given).keys() & {action.id for action in named}:
        raise actions.ActionError(f"Action {min(again)} is undone already, so nothing was done.")
    undos = [actions.undo(action, note=note) for action in named]
    write_actions(kafka, undos)
    print("\n".join(map(receipt, undos)))
