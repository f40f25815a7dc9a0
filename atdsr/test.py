"""`python -m atdsr.test -opt FILE`, which is `atdsr test` in the form that torchrun takes."""

import sys

from atdsr.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "test")
    main()
