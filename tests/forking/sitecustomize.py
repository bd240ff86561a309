"""Python imports this at start-up when its folder is on PYTHONPATH."""

import os

from stand_in import hand_over

# A fork has the server's modules, so it would ignore a folder that a test has put first.
if os.environ["PYTHONPATH"].split(os.pathsep)[0] == os.path.dirname(__file__):
    hand_over()
