import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PARTS = ("broker", "coordinator", "device_sim", "models")


def test_the_wheel_holds_every_source_file_under_one_name(tmp_path):
    for folder in ("fedkeys", *PARTS):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    kinds = (".py", ".pyi", ".c", ".h", ".json", ".safetensors", ".md", ".js", ".html", ".css", ".svg")
    sources = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/**/*") if path.suffix in kinds}
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-P", "-c", build], check=True, capture_output=True)
    [wheel] = Path("dist").iterdir()
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {"fedkeys/py.typed"} | {f"fedkeys/{name}" if name.startswith(PARTS) else name for name in sources}
