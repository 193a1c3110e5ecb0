"""The commands and their options. Each imports the module that does its work only when run."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from keepsight_service.cli.options import (
    ApiKeyOption,
    BoxOption,
    DetectEveryOption,
    DetectorOption,
    JsonOption,
    ParamOption,
    PresetOption,
    SeedOption,
    SourceArgument,
    TrackerOption,
    check_detector,
    parse_boxes,
    parse_params,
    parse_results,
)

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"keepsight {version('keepsight')}")
        raise typer.Exit


@app.callback()
def keepsight(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Track objects in video on the CPU. Start with `keepsight demo`."""
    # Nothing here multiplies large matrices, and idle BLAS threads spin while numpy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@app.command()
def serve(
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Where to listen.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="The port.  [default: 8000]")] = None,
    redis: Annotated[
        str | None, Option(metavar="URL", help="Checkpoint sessions in this Redis or Valkey.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Tracking threads.  [default: one a core]")
    ] = None,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Ask for no key, even when listening beyond loopback.")
    ] = False,
) -> None:
    """Run the service and its web page.

    These and all other settings are also KEEPSIGHT_* variables, such as KEEPSIGHT_API_KEY.
    """
    from keepsight_service.cli import serve

    serve.serve(host=host, port=port, redis=redis, workers=workers, auth=False if no_auth else None)


@app.command()
def demo(
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="The annotated video.")
    ] = Path("keepsight-demo.mp4"),
    frames: Annotated[int, Option(min=2, metavar="N", help="The length of the clip.")] = 240,
) -> None:
    """Stream a generated clip through both trackers.

    Starts a server of its own, prints accuracy and timing, and writes the annotated video.
    """
    from keepsight_service.cli import demo

    demo.demo(output, frames)


@app.command()
def track(
    source: SourceArgument,
    box: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]X,Y,W,H[@FRAME]",
            help="A target, in pixels. Repeat for more, or to correct one on a later frame.",
        ),
    ] = None,
    detector: DetectorOption = None,
    detect_every: DetectEveryOption = None,
    detections: Annotated[
        Path | None,
        Option(metavar="FILE", help="Start and correct targets from a detector's table."),
    ] = None,
    start: Annotated[
        int, Option(min=0, metavar="FRAME", help="The first frame to track, counted from 0.")
    ] = 0,
    end: Annotated[
        int | None, Option(min=0, metavar="FRAME", help="The last frame to track.")
    ] = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Track on this server, not in this process.")
    ] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help='Each JSON result gets "source": NAME.'),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "-o", "--output", metavar="FILE", help="Write .jsonl, .csv or .txt (OTB), not stdout."
        ),
    ] = None,
    form: Annotated[
        Literal["jsonl", "csv", "otb", "mot"] | None,
        Option("--format", help="Of the results.  [default: by the output's name]"),
    ] = None,
    render: Annotated[
        Path | None, Option(metavar="FILE", help="Write H.264 video with the boxes drawn.")
    ] = None,
    mode: Annotated[
        Literal["latest", "every"],
        Option(help="Of a live source, skip to the newest frame, or track every one."),
    ] = "latest",
    reconnect_seconds: Annotated[
        float | None,
        Option(
            min=0,
            metavar="S",
            help="How long to wait for a camera or server; inf is for ever.  [default: 120]",
        ),
    ] = None,
    tracker: TrackerOption = "fssl-ct",
    preset: PresetOption = "robust",
    seed: SeedOption = 0,
    param: ParamOption = None,
    api_key: ApiKeyOption = None,
) -> None:
    """Follow targets in a video, folder, camera or stream.

    Prints one JSON result a frame. Ctrl-C stops, and leaves every output valid.
    """
    from keepsight_service.cli import marks, track
    from keepsight_service.sessions import TrackerConfig

    check_detector(detector, detect_every, detections)
    if not (box or detections or detector):
        raise typer.BadParameter("give a target, or --detections or --detector", param_hint="--box")
    if name is not None and not marks.is_name(name):
        raise typer.BadParameter(f"give {marks.NAME_RULE}", param_hint="--name")
    config = TrackerConfig(tracker, preset, seed, parse_params(param))
    track.track(
        source,
        marks.parse_marks(box or [], start, end),
        config,
        track.Reading(start, end, mode, reconnect_seconds, detect_every),
        detections=detections,
        detector_name=detector,
        name=name,
        form=form,
        server=server,
        api_key=api_key,
        output=output,
        render=render,
    )


@app.command()
def frame(
    source: SourceArgument,
    number: Annotated[
        int, typer.Argument(min=0, metavar="N", help="The frame's number, counted from 0.")
    ] = 0,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="The image.  [default: frame-N.png]"),
    ] = None,
) -> None:
    """Save one frame, to read a box off it."""
    from keepsight_service.cli import frame

    frame.save_frame(source, number, output or Path(f"frame-{number}.png"))


@app.command("eval")
def evaluate(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="An annotated sequence, or a folder of them.")
    ],
    seeds: Annotated[
        int,
        Option(min=1, max=100, metavar="N", help="Average this many seeds, counting from --seed."),
    ] = 1,
    results: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]PATH", help="Score another tracker's result files too. Repeatable."),
    ] = None,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Write success.png and precision.png here.")
    ] = None,
    as_json: JsonOption = False,
    tracker: TrackerOption = "fssl-ct",
    preset: PresetOption = "robust",
    seed: SeedOption = 0,
    param: ParamOption = None,
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Sequences at once.  [default: one a core]")
    ] = None,
) -> None:
    """Score a tracker by OTB's one-pass evaluation, or by MOTChallenge's measures."""
    from keepsight_service.cli import evaluate
    from keepsight_service.sessions import TrackerConfig

    config = TrackerConfig(tracker, preset, seed, parse_params(param))
    evaluate.evaluate(
        folder,
        config,
        range(seed, seed + seeds),
        results=parse_results(results),
        jobs=jobs,
        plots=plots,
        as_json=as_json,
    )


@app.command()
def load(
    source: SourceArgument,
    box: BoxOption = None,
    detector: DetectorOption = None,
    detect_every: DetectEveryOption = None,
    server: Annotated[
        str, Option(metavar="URL", help="The server to test.")
    ] = "http://127.0.0.1:8000",
    sessions: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Cameras.")] = 1,
    fps: Annotated[
        float,
        Option(min=0, max=10_000, metavar="F", help="Each camera's frame rate; 0 is flat out."),
    ] = 30,
    duration: Annotated[
        float, Option(min=0.1, max=86_400, metavar="S", help="Seconds to run.")
    ] = 10,
    mode: Annotated[
        Literal["every", "latest"], Option(help="Track every frame, or skip to the newest.")
    ] = "every",
    windows: Annotated[
        bool, Option("--windows", help="Send small windows, as the clients do, not whole frames.")
    ] = False,
    goal_ms: Annotated[
        float | None, Option(min=0, metavar="MS", help="Exit with 1 if latency is above this.")
    ] = None,
    goal_percentile: Annotated[
        float,
        Option(min=1, max=100, metavar="P", help="The share of frames that must meet the goal."),
    ] = 95,
    find_capacity: Annotated[
        bool,
        Option(
            "--find-capacity",
            help="Find the most cameras that meet the goal (100 ms unless given).",
        ),
    ] = False,
    as_json: JsonOption = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw latency and throughput: .png, .svg or .pdf.")
    ] = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="Ground truth, if it is not beside the source.")
    ] = None,
    frames: Annotated[
        int, Option(min=1, metavar="N", help="Replay at most this many frames of the source.")
    ] = 600,
    tracker: TrackerOption = "fssl-ct",
    preset: PresetOption = "robust",
    seed: SeedOption = 0,
    param: ParamOption = None,
    api_key: ApiKeyOption = None,
) -> None:
    """Replay a recording to a server as many cameras.

    Reports throughput, latency, drops and errors. With ground truth it also reports accuracy,
    and needs no --box.
    """
    from keepsight_service.cli import load
    from keepsight_service.load.plan import Goal, Plan

    check_detector(detector, detect_every)
    if find_capacity and goal_ms is None:
        goal_ms = 100
    plan = Plan(
        server=server,
        api_key=api_key,
        sessions=sessions,
        fps=fps,
        duration=duration,
        mode=mode,
        windows=windows,
        tracker=tracker,
        preset=preset,
        seed=seed,
        params=parse_params(param),
        goal=None if goal_ms is None else Goal(goal_ms, goal_percentile),
    )
    load.load(
        source,
        parse_boxes(box),
        plan,
        detector_name=detector,
        detect_every=detect_every,
        truth=truth,
        frames=frames,
        search=find_capacity,
        as_json=as_json,
        plot=plot,
    )
