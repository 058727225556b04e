"""Turns groups of settings into flags and RANWATCH_* variables."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option
from typer.models import OptionInfo

Captures = Annotated[
    list[Path], Argument(metavar="CAPTURE...", help="Capture files, or folders of them.")
]
Frames = Annotated[
    bool, Option(help="Send binary frames, one for each cell and period. They cost much less CPU.")
]
Model = Annotated[Path, Option(help="The folder of a model bundle.")]
Group = Annotated[
    str | None,
    Option(help="The workers' group, for their learned baselines. By default, --output-prefix."),
]
LearnedBaselines = Annotated[
    bool, Option(help="Start from the baselines that the workers at --broker have learned.")
]
HistoryFolder = Annotated[
    Path | None,
    Option(
        help="The folder for earlier bundles and the sample of `retrain`. By default it is beside "
        "the model's, with .history added to the name."
    ),
]
IncidentId = Annotated[
    str,
    Argument(
        metavar="INCIDENT_ID", help="The id from `ranwatch incidents`, or its first characters."
    ),
]
Note = Annotated[str, Option(help="A note to keep with the action.")]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces each dataclass parameter of `command` with one option for each of its fields."""
    groups: dict[str, Any] = {}
    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(group := parameter.annotation):
            groups[parameter.name] = group
            parameters += [_option(field, group.__doc__) for field in _fields(group)]
        else:
            parameters.append(_option(parameter, None))

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in _fields(group)})
        command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _fields(group: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(group).parameters.values())


def _option(parameter: inspect.Parameter, panel: str | None) -> inspect.Parameter:
    for info in get_args(parameter.annotation):
        if isinstance(info, OptionInfo):
            info.envvar = info.envvar or f"RANWATCH_{parameter.name.rstrip('_').upper()}"
            info.rich_help_panel = panel
    return parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
