"""A model file as an MLflow model, with all that another machine needs to serve it."""

import io
import json
import warnings
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from mlflow import pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from nanova.base.defaults import DEFAULT_MISSING_RULE
from nanova.io.files import write_files

_PACKAGE = Path(__file__).parents[1]


def save_pyfunc(model_file: Path, folder: Path) -> None:
    """Write the MLflow model to `folder`. It names a loader module, so MLflow pickles nothing.

    The signature leaves the inputs open. MLflow would otherwise refuse whole numbers, arrays and absent
    columns, all of which the model takes.
    """
    name, wheel = _wheel()
    with warnings.catch_warnings(action="ignore"):  # MLflow asks for an example, which would be a user's row.
        pyfunc.save_model(
            folder,
            loader_module="nanova.pyfunc",
            data_path=model_file,
            signature=ModelSignature(
                outputs=Schema([ColSpec("double", name) for name in _outputs(model_file)]),
                params=ParamSchema(
                    [
                        ParamSpec("missing", "string", DEFAULT_MISSING_RULE),
                        ParamSpec("interval", "boolean", False),
                    ]
                ),
            ),
            pip_requirements=[f"wheels/{name}"],
        )
    write_files(folder, {f"wheels/{name}": wheel})


def _outputs(model_file: Path) -> list[str | None]:
    """Several targets have names."""
    with ZipFile(model_file) as archive:
        document = json.loads(archive.read("nanova.json"))
    names = [target["column"]["name"] for target in document["targets"]]
    return names if len(names) > 1 else [None]


@cache
def _wheel() -> tuple[str, bytes]:
    """The name and content of a wheel of the code that is running, since no index has nanova."""
    installed = distribution("nanova")
    stem = f"nanova-{installed.version}"
    sources = sorted(path for kind in ("py", "html", "js", "c") for path in _PACKAGE.rglob(f"*.{kind}"))
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    about = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO") or "",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: nanova\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "".join(f"{path},,\n" for path in files),
    }
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()
