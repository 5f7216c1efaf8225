"""Runs each `cbm` command that the README and the docs show, on real models that stand in for the files they name."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cbm_command import WrongError, all_right, parser_for
from digits import DIGITS, held_out
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]


def commands(page: Path) -> list[list[str]]:
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", " ")
    found = re.findall(r"^(?:cbm|cargo run .*cbm-cli --) (.*)", blocks, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def lay_out(corpus: Path, folder: Path) -> None:
    shutil.copytree(DIGITS, folder / "examples/digits")
    copies = {
        "model.onnx": DIGITS / "digits.onnx",
        "model.tflite": corpus / "kws/model.tflite",
        "mobilenet.onnx": corpus / "mobilenetv2-bn/model.onnx",
        "yolov8n.onnx": corpus / "yolov8n/model.onnx",
        "photo.jpg": corpus / "images/chelsea.jpg",
        "bus.jpg": corpus / "images/bus.jpg",
        **{name: DIGITS / "digits.cbm" for name in ("v1.cbm", "v2.cbm", "wake.cbm", "command.cbm")},
    }
    for name, source in copies.items():
        shutil.copyfile(source, folder / name)
    (folder / "imagenet.txt").write_text("".join(f"class {index}\n" for index in range(1000)))
    digits = held_out()
    np.save(folder / "samples.npy", digits["inputs"])
    np.save(folder / "classes.npy", digits["labels"])
    (folder / "photos").mkdir()
    for index, pixels in enumerate(digits["pixels"][:50]):
        Image.fromarray(pixels.reshape(8, 8)).save(folder / f"photos/{index}.png")
    (folder / "scenes").mkdir()
    for name in ("bus.jpg", "photo.jpg"):
        shutil.copyfile(folder / name, folder / "scenes" / name)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("corpus", type=Path)
    args = parser.parse_args()

    def check(page: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            lay_out(args.corpus, Path(folder))
            for words in commands(page):
                done = subprocess.run([args.cbm.binary, *words], cwd=folder, capture_output=True, check=False)
                if done.returncode:
                    raise WrongError(f"cbm {shlex.join(words)}: {done.stderr.decode()}")

    pages = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if commands(page)]
    return 0 if all_right(check, ((page.name, page) for page in pages), shows_right=True) else 1


if __name__ == "__main__":
    sys.exit(main())
