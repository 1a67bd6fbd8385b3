"""A tool that a Boutiques descriptor describes.

Boutiques checks the inputs and builds the command line. Our own runners start it, since `bosh exec
launch` gives a container the network and the working folder, and leaves it running on a time-out.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from bidsgate.errors import DataError, MissingInputError, UsageError
from bidsgate.runners.base import INSIDE, Request, Runner, Workspace
from bidsgate.runners.template import Template

# By id or value-key, in lower case and letters only: the usual names and the execution spec's.
_APP_INPUTS = {
    r"bidsdir|inputdatasets?|inputdir": "{bids_dir}",
    r"outputdir(name)?|outputlocation|outdir": "{output_dir}",
    r"(analysis)?level": "participant",
    r"(participant|subject)labels?": "{participant_label}",
}
# There Boutiques starts a login shell. All of /etc/profile would also drop the image's own PATH.
_PROFILE = 'for f in /etc/profile.d/*.sh; do [ -r "$f" ] && . "$f"; done; '
_BY_VALUE = "file-template|conditional-path-template"  # these depend on each launch's values
_SIMULATE = "import sys, boutiques; boutiques.bosh(['exec', 'simulate', *sys.argv[1:]])"


class Descriptor:
    """A descriptor, with the inputs to give it as a template of `id=value` words."""

    def __init__(self, path: Path, content: Mapping[str, Any], given: Template) -> None:
        self.path, self.content = path.absolute(), content
        self._lines: dict[str, str] = {}
        try:
            self.name = str(content["name"])
            self.line = str(content["command-line"])
            self.inputs = {each["id"]: each for each in content["inputs"]}
            container = content.get("container-image", {})
            self.engine, self.image = container.get("type"), container.get("image")
            self.index = container.get("index")
            self.variables = {
                each["name"]: each["value"] for each in content.get("environment-variables", ())
            }
        except (KeyError, TypeError, AttributeError) as error:
            raise UsageError(
                f"{path}: not a Boutiques descriptor; check it with `bosh validate`"
            ) from error
        names = self._invocation(given.text, convert=False)
        if given.mode == "app" or not given.names - {"threads", "device"}:
            given = Template.parse(
                " ".join([*self._app_words(names), given.text]).strip(), given.files
            )
        self.template = given

    def check(self) -> None:
        if find_spec("boutiques") is None:
            raise MissingInputError("--boutiques needs the package boutiques; install it with pip")

    def resolved(
        self, request: Request, runner: Runner, labels: Sequence[str], log: IO[bytes]
    ) -> Request:
        """A request whose line holds the inputs, as one that holds the tool's command.

        Boutiques is asked once for all requests that differ only in folder and subject `labels`.
        """
        given, space = self._invocation(request.line), request.workspace
        seen_as = Workspace(INSIDE) if runner.contained else space
        here = space.outputs if request.start_in_outputs else space.scratch
        varying = [space.root.name, *labels]
        pattern = "|".join(map(re.escape, sorted(varying, key=len, reverse=True)))

        def general(text: str) -> str:
            return re.sub(pattern, lambda found: f"\0{varying.index(found[0])}\0", text)

        key = general(request.line)
        if key not in self._lines or re.search(_BY_VALUE, json.dumps(self.content)):
            self._lines[key] = general(self._simulate(given, space, here, log))
        line = re.sub("\0(\\d+)\0", lambda found: varying[int(found[1])], self._lines[key])
        by_key = {
            each.get("value-key"): given.get(name, each.get("default-value", ""))
            for name, each in self.inputs.items()
        }
        variables = {name: str(by_key.get(value, value)) for name, value in self.variables.items()}
        shell = self.content.get("shell", request.shell).strip()
        profile = ""
        if runner.name == "apptainer" and Path(shell).name in ("sh", "bash"):
            profile = _PROFILE
        return replace(
            request,
            line=profile + line.replace(str(here.resolve()), str(seen_as.root / here.name)),
            variables=variables | dict(request.variables),
            shell=shell,
            to_entry_point=False,
            start_in_workspace=True,
        )

    def _simulate(
        self, given: Mapping[str, Any], space: Workspace, here: Path, log: IO[bytes]
    ) -> str:
        copy, invocation = (space.root / f"{n}.json" for n in ("tool", "invocation"))
        copy.write_text(json.dumps(self.content))
        invocation.write_text(json.dumps(given))
        done = subprocess.run(
            [sys.executable, "-P", "-c", _SIMULATE, copy, "-i", invocation],
            cwd=here,  # where it writes the tool's configuration files
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        line = done.stdout.partition("Generated Command:\n")[2].strip()
        if done.returncode or not line:
            log.write(os.fsencode(done.stdout + done.stderr))  # it may quote a token
            raise DataError(
                f"{self.path}: Boutiques refuses it or its inputs; check it with `bosh validate`, "
                "and give inputs with --cmd 'id=value'"
            )
        return line

    def _app_words(self, given: Mapping[str, Any]) -> list[str]:
        words = []
        for expression, value in _APP_INPUTS.items():
            fitting = [
                name
                for name, each in self.inputs.items()
                for key in (name, each.get("value-key", ""))
                if re.fullmatch(expression, re.sub(r"[^a-z]", "", str(key).lower()))
            ]
            if value == "participant":  # fMRIPrep's `level` is how much it resamples
                fitting = [n for n in fitting if self._level(n)]
                fitting = [n for n in fitting if "analysis" in n.lower()] or fitting
            if not fitting and value.endswith("_dir}") and not given:
                raise UsageError(
                    f"{self.path}: has no input for a BIDS App's {value}; name its inputs with "
                    f"--cmd, as 'id={{flair}} id={{out}}'; it has {', '.join(self.inputs)}"
                )
            if not fitting or set(fitting) & set(given):
                continue
            # Of a String and a File with one key, the String is for a new folder.
            name = min(fitting, key=lambda each: self.inputs[each].get("type") != "String")
            words.append(f"{name}={self._level(name) if value == 'participant' else value}")
        return words

    def _level(self, name: str) -> str | None:
        """The participant level's name among an input's choices."""
        choices = self.inputs[name].get("value-choices", ["participant"])
        return next((each for each in ("participant", "subject") if each in choices), None)

    def _invocation(self, line: str, convert: bool = True) -> dict[str, Any]:
        found: dict[str, Any] = {}
        name = ""
        for word in shlex.split(line, comments=True):
            more = convert and "=" not in word and self.inputs.get(name, {}).get("list")
            name, equals, text = (name, "=", word) if more else word.partition("=")
            if not equals or name not in self.inputs:
                raise UsageError(
                    f"--cmd has {word!r}; with --boutiques it takes id=value, and the ids of "
                    f"{self.path.name} are {', '.join(self.inputs)}"
                )
            if not text:  # a modality that this case lacks
                continue
            value: Any = text
            if convert and self.inputs[name].get("type") in ("Number", "Flag"):
                try:
                    value = json.loads(text.lower())
                except ValueError as error:
                    raise UsageError(f"--cmd has {word!r}; give a number, true or false") from error
            found[name] = [*found.get(name, []), value] if self.inputs[name].get("list") else value
        return found
