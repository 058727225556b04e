import logging
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ranwatch.cli.options import Frames
from ranwatch.settings import CaptureSettings, ConsoleSettings

log = logging.getLogger(__name__)

_SIMULATED_SECONDS, _WATCHED_SECONDS = 60, 3600


def demo(
    columns: CaptureSettings,
    captures: Annotated[
        list[Path] | None,
        Argument(metavar="[CAPTURE]...", help="Captures to play in place of the simulator."),
    ] = None,
    model: Annotated[
        Path | None, Option(help="A bundle. Without one, a model is first trained on the capture.")
    ] = None,
    duration: Annotated[
        float | None,
        Option(
            min=1,
            help="How many seconds to run. By default it runs until Ctrl-C. "
            "With no terminal, the default is 60, or the length of the capture.",
        ),
    ] = None,
    speed: Annotated[float, Option(min=0.01, help="The speed, as a multiple of real time.")] = 1.0,
    metrics_port: Annotated[
        int, Option(min=0, max=65535, help="The port for /metrics. 0 takes any free port.")
    ] = 0,
    console_port: Annotated[
        int,
        Option(
            min=0, max=65535, help="The console's port. If it is in use, any free port is taken."
        ),
    ] = ConsoleSettings.port,
    frames: Frames = False,
) -> None:
    """Run the worker and the console on a built-in broker, with the simulator or a capture."""
    from ranwatch.bundle.store import demo_bundle, read_manifest
    from ranwatch.capture import Capture, open_capture
    from ranwatch.simulator import Simulation, SimulationSettings
    from ranwatch.tools.demo import run_demo
    from ranwatch.training_extra import train

    # A person needs time to look around the console. A script needs the demo to end.
    stay = duration is None and sys.stdin.isatty() and sys.stdout.isatty()
    source: Capture | Simulation
    with tempfile.TemporaryDirectory(prefix="ranwatch-") as scratch:
        if captures:
            manifest = read_manifest(model) if model else None
            source, title = open_capture(captures, columns, manifest=manifest), captures[0].name
            if model is None:
                model = Path(scratch, "model")
                train(source, model)
        else:
            seconds = max((duration or 0) * speed, _WATCHED_SECONDS if stay else _SIMULATED_SECONDS)
            source, title = Simulation(SimulationSettings(seconds=int(seconds))), "the simulator"
        log.info("Starting the broker and the worker. Ctrl-C ends the demo.")
        run_demo(
            source.batches(),
            source.kpis,
            model or demo_bundle(),
            title=title,
            seconds=duration,
            speed=speed,
            metrics_port=metrics_port,
            console_port=console_port,
            stay=stay,
            frames=frames,
        )
