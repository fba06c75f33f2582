"""What pip builds callbridge with: maturin, after the helper program, which maturin would not build."""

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
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def add_helper() -> Path:
    """Builds the helper for this Python's own target, and puts it in the package."""
    # maturin makes the same choice for a 32-bit Python on 64-bit Windows.
    is_32_bit_windows = sysconfig.get_platform() == "win32"
    target = os.environ.get("CARGO_BUILD_TARGET", "i686-pc-windows-msvc" if is_32_bit_windows else "")
    command = ["cargo", "build", "--profile", "helper", "--package", "callbridge-helper"]
    subprocess.run(command + ["--target", target] * bool(target), check=True)
    name = "callbridge-helper.exe" if os.name == "nt" else "callbridge-helper"
    built = Path(os.environ.get("CARGO_TARGET_DIR", "target"), target, "helper", name)
    return Path(shutil.copy(built, "python/callbridge"))


def build_wheel(*args: Any, **options: Any) -> str:
    helper = add_helper()
    try:
        return str(maturin.build_wheel(*args, **options))
    finally:
        helper.unlink()


def build_editable(*args: Any, **options: Any) -> str:
    add_helper()
    return str(maturin.build_editable(*args, **options))
