import sys

from mtgraph.cli import main

sys.exit(main())
