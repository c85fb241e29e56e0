"""`nanova run`: make a whole study of a simulator, and report it."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nanova.base.errors import InputError
from nanova.cli.arguments import Commands, add_command, whole_number
from nanova.cli.fit import fit_and_report
from nanova.io.paths import expand_home

if TYPE_CHECKING:  # `nanova --help` must not wait for NumPy.
    from nanova.model.model import Model
    from nanova.studies.loop import StudyLoop

_HELP = """\
make a whole study of a simulator

Design, run the simulator, fit, suggest and repeat, until the budget is spent. Then write the report.
After a kill the same command goes on, and a larger budget extends the study.

a study file:
  inputs:
    thickness: {range: [2, 8], step: 0.5}
    load: gumbel(10, 2)
    material: [steel, aluminium]
  simulator:
    command: ./solver {thickness} {load} {material}    # It prints a JSON object, or lines NAME=VALUE.
    timeout: 600
  outputs: [mass, stress]
  goal: {min: mass}                                    # Or indices, or {above: {stress: 309}}.
  subject_to: ["stress <= 300"]
  random: [load]
  budget: 80

examples:
  nanova run study.yaml --out boom --jobs 4
"""
_SLURM_JOBS = 10


def add_parsers(commands: Commands) -> None:
    """Add the command `run`."""
    add = add_command(commands, "run", run, _HELP).add_argument
    add("study", type=expand_home, metavar="STUDY", help="a YAML file")
    add("--out", type=expand_home, metavar="DIR", help="for the runs and the fit; by default outputs/STUDY")
    add(
        "--jobs",
        type=whole_number,
        metavar="N",
        help=f"runs at once; by default 1, or on Slurm {_SLURM_JOBS}",
    )
    add("--launcher", choices=["local", "slurm"], default="local", help="where the runs are made")
    add("--budget", type=whole_number, metavar="N", help="in place of the study file's")
    add("--no-tracking", dest="tracked", action="store_false", help="log nothing to MLflow")


def run(arguments: Namespace) -> None:
    """Check the study, spend its budget, and then fit and report as `nanova fit` does."""
    from nanova.data.ingest.from_file import FileTable
    from nanova.io.names import find_name
    from nanova.questions.conditions import under
    from nanova.reporting.answers import Answer
    from nanova.reporting.text.console import warn
    from nanova.runs import folder
    from nanova.runs.config import RunSettings
    from nanova.storage.archive import STUDY_FIT
    from nanova.studies.launchers import Local, Slurm
    from nanova.studies.loop import run_study
    from nanova.studies.records import TABLE_FILE
    from nanova.studies.simulators import Program
    from nanova.studies.study_file import StudyFile

    file = StudyFile.read(arguments.study)
    study = file.study if arguments.budget is None else replace(file.study, budget=arguments.budget)
    if arguments.jobs == 0:
        raise InputError("--jobs must be at least 1.")
    study.check()
    simulator = file.simulator()
    for name in simulator.unused(study.names) if isinstance(simulator, Program) else ():
        warn(
            f"Neither the command nor a template has the field {{{name}}}, in that spelling. The "
            "program can read that input only from inputs.json."
        )
    is_local = arguments.launcher == "local"
    launcher = (
        Local(arguments.jobs or 1) if is_local else Slurm(arguments.jobs or _SLURM_JOBS, file.slurm_options)
    )
    out = arguments.out or Path("outputs", arguments.study.stem)

    def settings_for(**given: Any) -> RunSettings:
        options = file.table_options({"path": str(out / TABLE_FILE), **given})
        return RunSettings.for_table(FileTable(**options), [], out / STUDY_FIT)

    settings = settings_for()
    folder.check(settings, several_targets=True)
    if folder.run_folder(settings).owned_files() and not (out / TABLE_FILE).exists():
        raise InputError(f"{settings.folder} holds a run of another table. Choose another folder with --out.")

    loop = run_study(study, simulator, file.retries, out, launcher, _say_progress)
    datasets = loop.final_datasets()

    def ask(model: "Model") -> Answer | None:
        needed = replace(study, aim=loop.aim).needed_outputs
        if unfitted := [name for name in needed if not find_name(name, loop.targets)]:
            return Answer(f"The study has no answer, because {unfitted[0]!r} could not be fitted.")
        tied = {name: stated for name, stated in study.distributions.items() if name not in study.declared}
        return Answer.for_aim(under(model, tied), loop.aim, loop.table)

    facts = {"budget": study.budget, "runs": len(loop.runs), "failed": loop.n_failed, **vars(study.aim)}
    fit_and_report(
        datasets,
        settings_for(target=loop.targets, deterministic=loop.study.deterministic),
        force=True,
        tracked=arguments.tracked,
        ask=ask,
        study={key: str(value) for key, value in facts.items()},
    )
    print(f"Runs: {out / TABLE_FILE}")


def _say_progress(loop: "StudyLoop") -> None:
    from nanova.questions.known_runs import best_run
    from nanova.reporting.text.console import say

    line = f"{len(loop.runs)} of {loop.study.budget} runs"
    if loop.n_failed:
        line += f", {loop.n_failed} failed"
    if (best := best_run(loop.study.problem, loop.table)) is not None:
        outputs = ", ".join(f"{name} = {best[name]:.6g}" for name in loop.outputs[:4])
        line += f". The best so far is run {best.name}, with {outputs}"
    say(line)
