"""Run the command line as `python -m nanova`."""

from nanova.cli import main

raise SystemExit(main())
