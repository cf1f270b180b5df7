"""`python -m bnlang`."""

from bnlang.cli import main

main()
