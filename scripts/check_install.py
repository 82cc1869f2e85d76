"""Installs the project outside the checkout, as a user would, and runs the README's example.

Once from a built wheel, and once from the git URL of this checkout's last commit.
"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def first_example() -> str:
    block = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    if block is None:
        sys.exit("README.md has no Python example.")
    return block[1]


def main() -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*command: str | Path) -> None:
            subprocess.run(command, cwd=folder, env=environment, check=True)

        (folder / "example.py").write_text(first_example())
        run(sys.executable, "-m", "build", "--quiet", "--outdir", "dist", ROOT)
        venv.create(folder / "env", with_pip=True)
        python = folder / "env/bin/python"
        (wheel,) = folder.glob("dist/*.whl")
        for source in (wheel, f"git+{ROOT.as_uri()}"):
            run(python, "-m", "pip", "install", "--quiet", source)
            run(python, "example.py")
            run(folder / "env/bin/autolist", "--help")
            run(python, "-m", "pip", "uninstall", "--quiet", "--yes", "autolist")
            print(f"The README's example runs when installed from {source}", flush=True)


if __name__ == "__main__":
    main()
