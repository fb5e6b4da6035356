"""``python -m rszoo``, which is also how ``torchrun -m rszoo`` starts."""

from rszoo.cli import main

main()
