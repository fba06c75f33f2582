"""What pip builds callbridge with: maturin, after the helper program, which maturin would not build."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

PACKAGE = Path("python/callbridge")

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def need_rust() -> None:
    """Fetches Rust as maturin does if there is none, but for the helper's build too."""
    if not shutil.which("cargo"):
        from puccinialin import setup_rust  # maturin asks pip for it

        os.environ.update(setup_rust())


def build_helper() -> Path:
    """Builds the helper for this Python's own target."""
    need_rust()
    command = ["cargo", "build", "--profile=helper", "--package=callbridge-helper"]
    # maturin makes the same choice for a 32-bit Python on 64-bit Windows.
    if sysconfig.get_platform() == "win32":
        command.append("--target=i686-pc-windows-msvc")
    command.append("--message-format=json-render-diagnostics")
    messages = map(json.loads, subprocess.check_output(command).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def build_wheel(*args: Any, **options: Any) -> str:
    built = build_helper()
    placed = PACKAGE / built.name
    # An editable install may be using one.
    was_there = placed.exists()
    shutil.copy(built, placed)
    try:
        return str(maturin.build_wheel(*args, **options))
    finally:
        if not was_there:
            placed.unlink()


def build_editable(*args: Any, **options: Any) -> str:
    shutil.copy(build_helper(), PACKAGE)
    return str(maturin.build_editable(*args, **options))
