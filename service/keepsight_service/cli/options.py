"""Options that several commands take."""

import json
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from keepsight import Box

_SEPARATORS = re.compile(r"[][(),;\s]")

SourceArgument = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE", help="A video, a folder of images, a camera's index or a stream's URL."
    ),
]
BoxOption = Annotated[
    list[str] | None,
    typer.Option(
        "--box", metavar="X,Y,W,H", help="A target in the first frame, in pixels. Repeat for more."
    ),
]
TrackerOption = Annotated[str, typer.Option(metavar="NAME", help="fssl-ct or sparse-pf.")]
PresetOption = Annotated[str, typer.Option(metavar="NAME", help="robust or paper.")]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same boxes.")]
ParamOption = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Set a tracker parameter. Repeat for more."),
]
ApiKeyOption = Annotated[
    str | None,
    typer.Option(
        metavar="KEY",
        envvar="KEEPSIGHT_API_KEY",
        help="The server's key. Prefer the variable: other users can see a command line.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


def join_boxes(arguments: list[str]) -> list[str]:
    """Put back together a box that the shell split at its spaces: `--box 10 20 30 40`."""
    joined: list[str] = []
    for argument in arguments:
        in_box = joined and (joined[-2:-1] == ["--box"] or joined[-1].startswith("--box="))
        if in_box and _continues(joined[-1].removeprefix("--box="), argument):
            joined[-1] += f" {argument}"
        else:
            joined.append(argument)
    return joined


def _continues(box: str, argument: str) -> bool:
    numbers = _SEPARATORS.sub(" ", f"{box} {argument}").split()
    return len(numbers) <= 4 and all(re.fullmatch(r"-?[\d.]+", number) for number in numbers)


def parse_boxes(texts: list[str] | None) -> "list[Box]":
    from keepsight import Box

    boxes = []
    for text in texts or ():
        try:
            boxes.append(Box(*map(float, _SEPARATORS.sub(" ", text).split())))
        except (TypeError, ValueError):
            raise typer.BadParameter(
                f"{text!r} is not four numbers: x, y, width, height", param_hint="--box"
            ) from None
    return boxes


def parse_params(settings: list[str] | None) -> dict[str, Any]:
    params = {}
    for setting in settings or ():
        name, equals, value = map(str.strip, setting.partition("="))
        if not equals:
            raise typer.BadParameter(f"{setting!r} is not NAME=VALUE", param_hint="--param")
        try:
            params[name] = json.loads(value)
        except ValueError:
            params[name] = value
    return params
