"""Packs a folder that holds the Lua module and its helpers, as an archive and as binary rocks.

python pack_lua.py FOLDER TARGET LUA_VERSION OUT
"""

import hashlib
import re
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
# Each target's name in an archive's, and LuaRocks' names for it.
PLATFORMS = {
    "x86_64-unknown-linux-gnu": ("linux-x86_64", ["linux-x86_64"]),
    "x86_64-pc-windows-gnu": ("windows-x64", ["win32-x86_64", "mingw32-x86_64"]),
    "i686-pc-windows-gnu": ("windows-x86", ["win32-x86", "mingw32-x86"]),
}
LICENCES = sorted(ROOT.glob("LICENSE-*"))


def rockspec(lua):
    """The project's own, for this release and only this Lua."""
    text = next(ROOT.glob("*.rockspec")).read_text().replace('"scm-1"', f'"{VERSION}-1"')
    wanted = "5.1" if lua == "jit" else lua
    return re.sub(r"(?m)^dependencies = .*", f'dependencies = {{ "lua == {wanted}" }}', text).encode()


def manifest(tree):
    """A tree of files, as the Lua table of their checksums."""
    if isinstance(tree, bytes):
        return f'"{hashlib.md5(tree).hexdigest()}"'
    return "{ " + "".join(f'["{name}"] = {manifest(item)}, ' for name, item in tree.items()) + "}"


def write_rock(path, folder, lua):
    programs = {file.name: file.read_bytes() for file in sorted(folder.glob("callbridge*"))}
    documents = {file.name: file.read_bytes() for file in LICENCES}
    specification = {f"callbridge-{VERSION}-1.rockspec": rockspec(lua)}
    listing = manifest({"lib": programs, "doc": documents, **specification})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as rock:
        rock.writestr("rock_manifest", f"rock_manifest = {listing}\n")
        for prefix, files in ("lib/", programs), ("doc/", documents), ("", specification):
            for name, contents in files.items():
                rock.writestr(prefix + name, contents)


def main(folder, target, lua, out):
    folder, out, (platform, rock_platforms) = Path(folder), Path(out), PLATFORMS[target]
    rocks = out / f"rocks-lua{lua}"  # a rock's name cannot say which Lua it is for
    rocks.mkdir(parents=True, exist_ok=True)
    for name in rock_platforms:
        write_rock(rocks / f"callbridge-{VERSION}-1.{name}.rock", folder, lua)
    shutil.copytree(ROOT / "lua/types", folder / "types")
    for licence in LICENCES:
        shutil.copy(licence, folder)
    kind = "zip" if "windows" in target else "gztar"
    print(shutil.make_archive(str(out / f"callbridge-{VERSION}-lua{lua}-{platform}"), kind, folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
