"""``python -m operant`` is the ``operant`` command."""

import sys

from operant.cli import main

sys.exit(main())
