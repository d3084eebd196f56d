"""Lets `python -m pytest_kernrepro` run the `kernrepro` command."""

import sys

from pytest_kernrepro.cli import main

sys.exit(main())
