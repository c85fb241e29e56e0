"""Save a model file as an MLflow model, with all that another machine needs to serve it."""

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
    """Write the MLflow model to a folder. It names `nanova.pyfunc` as its loader, so MLflow pickles nothing.

    The signature leaves the inputs open. MLflow would otherwise refuse whole numbers, arrays and absent
    columns, all of which the model takes.
    """
    with ZipFile(model_file) as archive:  # Only the names are needed, and loading the model might import JAX.
        targets = json.loads(archive.read("nanova.json"))["targets"]
    names = [target["column"]["name"] for target in targets] if len(targets) > 1 else [None]
    outputs = Schema([ColSpec("double", name) for name in names])
    params = [ParamSpec("missing", "string", DEFAULT_MISSING_RULE), ParamSpec("interval", "boolean", False)]
    wheel_path, wheel = _build_wheel()
    with warnings.catch_warnings(action="ignore"):  # MLflow asks for an example, which would be a user's row.
        signature = ModelSignature(outputs=outputs, params=ParamSchema(params))
        pyfunc.save_model(
            folder, "nanova.pyfunc", model_file, signature=signature, pip_requirements=[wheel_path]
        )
    write_files(folder, {wheel_path: wheel})


@cache
def _build_wheel() -> tuple[str, bytes]:
    """Pack the code that is running, since no package index has nanova. Returns a path and the content.

    MLflow's `code_paths` would copy the sources without their metadata, which holds nanova's version and
    dependencies. It would also put the copy ahead of an installed nanova, in whatever loads the model.
    """
    installed = distribution("nanova")
    stem = f"nanova-{installed.version}"
    sources = sorted(path for suffix in ("py", "html", "js", "c") for path in _PACKAGE.rglob(f"*.{suffix}"))
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    metadata = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO") or "",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: nanova\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "".join(f"{path},,\n" for path in files),
    }
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in metadata.items()}
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return f"wheels/{stem}-py3-none-any.whl", buffer.getvalue()
