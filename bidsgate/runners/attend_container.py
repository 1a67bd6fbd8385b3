"""A script that runs one Docker container, prints its output, and removes it on SIGTERM.

As a process of its own it is ended like any other tool, also when bidsgate has been killed.
"""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any


def attend(container: Any, stopped: threading.Event) -> dict[str, Any]:
    """Start the container and wait for it; the result has fields of `Outcome`."""
    import docker

    peak = 0

    def copy_output() -> None:
        for chunk in container.logs(stream=True, follow=True):
            os.write(sys.stdout.fileno(), chunk)

    def wait() -> None:
        try:
            container.wait()
        finally:
            stopped.set()

    def sample() -> None:
        nonlocal peak
        pause = 0.05
        while not stopped.wait(pause):
            pause = min(pause * 1.2, 1.0)
            # It has just ended, or a busy engine has not answered in time.
            with suppress(docker.errors.DockerException, ValueError, OSError):
                memory = container.stats(stream=False, one_shot=True).get("memory_stats") or {}
                parts = memory.get("stats") or {}
                cached = parts.get("total_inactive_file", parts.get("inactive_file", 0))
                peak = max(peak, memory.get("usage", 0) - cached)

    container.start()
    copier, *others = (threading.Thread(target=f, daemon=True) for f in (copy_output, wait, sample))
    for thread in (copier, *others):
        thread.start()
    stopped.wait()
    container.reload()
    state = container.attrs["State"]
    if state["Running"]:
        return {"peak_bytes": peak or None}
    copier.join(10)
    return {
        "exit_code": state["ExitCode"],
        "peak_bytes": peak or None,
        "out_of_memory": bool(state["OOMKilled"]),
    }


def main() -> None:
    stopped = threading.Event()
    # Only a flag, so that a container is never left between its creation and the `finally`.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stopped.set).start())
    import docker

    options = json.loads(os.environ["BIDSGATE_CONTAINER"])
    report: dict[str, Any] = {}
    try:
        client = docker.from_env(version=options.pop("api_version"), timeout=600)
        container = client.containers.create(**options)
        try:
            patch = Path(sys.argv[1]).with_name("patch.tar")
            if patch.exists():
                with patch.open("rb") as file:
                    container.put_archive("/", file)
            report = attend(container, stopped)
        finally:
            if "exit_code" not in report:
                with suppress(docker.errors.APIError):  # podman's removal would wait ten seconds
                    container.kill()
            container.remove(force=True, v=True)
    except docker.errors.DockerException as error:
        sys.exit(f"Docker could not run the container: {getattr(error, 'explanation', error)}")
    Path(sys.argv[1]).write_text(json.dumps(report))
    sys.exit(report.get("exit_code", 128 + signal.SIGTERM))


if __name__ == "__main__":
    main()
