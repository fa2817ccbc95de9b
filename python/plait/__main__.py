import sys

from plait._cli import main

sys.exit(main())
