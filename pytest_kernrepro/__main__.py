"""`python -m pytest_kernrepro` is the `kernrepro` command."""

import sys

from pytest_kernrepro.cli import main

sys.exit(main())
