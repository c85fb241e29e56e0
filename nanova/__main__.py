from nanova.cli import main

raise SystemExit(main())
