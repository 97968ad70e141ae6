"""The process as it was when toolscope was first imported."""

import os

PID = os.getpid()  # a process with another id is a forked child
try:
    FOLDER = os.getcwd()  # where an agent that never calls `init` has its settings and store
except OSError:
    FOLDER = ""
