"""Options that several commands take."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from keepsight import Box

_NUMBER = re.compile(r"-?[\d.]+")
_MORE_OF_A_BOX = re.compile(r"[][(),;\s\d.@-]+")

SourceArgument = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A video, a folder of images, a camera's index, a stream's URL, or - for stdin.",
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
DetectorOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.py:FUNCTION",
        help="Find targets with this function of a BGR frame. MODULE:FUNCTION works too.",
    ),
]
DetectEveryOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Detect on frames 0, N, 2N…  [default: 5; on a live source, whenever it is free]",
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
    numbers, _, frame = f"{box.rpartition('=')[2]} {argument}".partition("@")
    fits = len(_NUMBER.findall(numbers)) <= 4 and len(frame.split()) <= 1
    return fits and argument != "-" and bool(_MORE_OF_A_BOX.fullmatch(argument))


def parse_boxes(texts: list[str] | None) -> "list[Box]":
    from keepsight.errors import BoxError
    from keepsight_service.protocol.boxes import parse_box

    try:
        return [parse_box(text) for text in texts or ()]
    except BoxError as error:
        raise typer.BadParameter(str(error), param_hint="--box") from None


def check_detector(name: str | None, every: int | None, saved: Path | None = None) -> None:
    """`--detector`, `--detect-every` and `--detections`."""
    if name is None:
        if every and not saved:
            raise typer.BadParameter("there is no detector to run", param_hint="--detect-every")
    elif saved:
        raise typer.BadParameter("give it or --detections, not both", param_hint="--detector")
    elif not re.fullmatch(r".+:[\w.]+", name):
        raise typer.BadParameter(
            f"{name!r} is not FILE.py:FUNCTION or MODULE:FUNCTION", param_hint="--detector"
        )


def parse_params(settings: list[str] | None) -> dict[str, Any]:
    params = {}
    for setting in settings or ():
        name, equals, value = map(str.strip, setting.partition("="))
        if not (equals and name.isidentifier()):
            raise typer.BadParameter(f"{setting!r} is not NAME=VALUE", param_hint="--param")
        try:
            params[name] = json.loads(value)
        except ValueError:
            params[name] = value
    return params


def parse_results(texts: list[str] | None) -> dict[str, Path]:
    """Each path by its tracker's name, which is the file's or folder's own unless one is given."""
    results = {}
    for text in texts or ():
        name, equals, path = text.partition("=")
        if not equals or Path(text).exists():
            whole = Path(text).resolve()
            name, path = whole.name if whole.is_dir() else whole.stem, text
        if name in results:
            raise typer.BadParameter(
                f"two trackers are called {name!r}; give NAME=PATH", param_hint="--results"
            )
        results[name] = Path(path).expanduser()  # a shell leaves `~` alone after the name
    return results
