"""Renews the screenshots in docs/images from the demo's registry: python scripts/screenshots.py [FOLDER]

It needs Chromium and the `dev` extra.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.serving import running_server  # noqa: E402
from tests.ui.conftest import OFFLINE  # noqa: E402

SHOTS = {
    "search.png": ("/?all_versions=1", "light"),
    "diff.png": ("/diff?old=text/encoder:1&new=text/encoder:2", "dark"),
}


def main(output: Path) -> None:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("Chromium is not installed.")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, ROOT / "examples/demo.py", folder], check=True, stdout=subprocess.DEVNULL)
        for name in [name for name in os.environ if name.startswith("ONNX_REGISTRY_")]:
            del os.environ[name]
        os.environ.update(ONNX_REGISTRY_URL=f"{folder}/registry", ONNX_REGISTRY_CACHE=f"{folder}/cache")
        with running_server() as server, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
            page = browser.new_page(base_url=server.url, viewport={"width": 1280, "height": 800})
            token = server.local.create_token("demo", "write").token
            page.request.post("/login", form={"token": token}, headers={"Origin": server.url})
            for name, (address, scheme) in SHOTS.items():
                page.emulate_media(color_scheme=scheme)
                if not page.goto(address).ok or page.get_by_role("alert").count():
                    sys.exit(f"{address} shows an error.")
                page.screenshot(path=output / name)
                print(f"Wrote {output / name}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs/images")
