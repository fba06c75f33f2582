"""Tells PyInstaller where callbridge's hook is."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
