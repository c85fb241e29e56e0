"""What the commands' parsers have in common."""

import argparse

from nanova.io.paths import expanded

Commands = argparse._SubParsersAction


def add_command(
    commands: Commands, name: str, summary: str, description: str, examples: str, notes: str = ""
) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=description,
        epilog=f"{notes}\nexamples:\n{examples}".lstrip(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=expanded, metavar="MODEL", help="a model.nanova, or its folder")


def add_config_dir(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--config-dir", type=expanded, metavar="DIR", help="a folder with configs of your own"
    )
