import sys

from validation.paper.command import main

sys.exit(main())
