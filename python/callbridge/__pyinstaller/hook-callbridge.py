"""What a frozen program needs of callbridge, and PyInstaller cannot see."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]

# The native module imports these.
hiddenimports = [f"callbridge.{module.stem}" for module in PACKAGE.glob("_[a-z]*.py")]
hiddenimports.append("callbridge.ctypes._layout")

# The helper programs lie beside the native module.
datas = [(str(helper), "callbridge") for helper in PACKAGE.glob("callbridge-helper*")]
