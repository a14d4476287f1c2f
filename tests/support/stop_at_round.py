"""Run `fedkeys ...`, and freeze it by SIGSTOP after a round, so that a test can kill it there however fast it runs.

usage: stop_at_round.py ROUND COMMAND... Round 0 is just after the settings are first stored.
"""

import os
import signal
import sys

from fedkeys.cli import main
from fedkeys.recording.folder import RunFolder


def stop_once_after(method, is_due):
    original = getattr(RunFolder, method)

    def stopping(folder, first, *others):
        original(folder, first, *others)
        if is_due(first):
            setattr(RunFolder, method, original)
            os.kill(os.getpid(), signal.SIGSTOP)

    setattr(RunFolder, method, stopping)


if __name__ == "__main__":
    if round := int(sys.argv.pop(1)):
        stop_once_after("append_record", lambda record: record.round >= round)
    else:
        stop_once_after("write", lambda name: name == "config.toml")
    main()
