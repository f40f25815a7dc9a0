"""`python -m atdsr.train -opt FILE`, which is `atdsr train` in the form that torchrun takes."""

import sys

from atdsr.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    main()
