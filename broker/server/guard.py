"""Runs a program until standard input closes, so that it can't outlive a parent that was killed."""

import os
import subprocess
import sys
import threading

if __name__ == "__main__":
    program = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def stop_when_orphaned() -> None:
        os.read(sys.stdin.fileno(), 1)
        program.terminate()

    threading.Thread(target=stop_when_orphaned, daemon=True).start()
    sys.exit(program.wait())
