"""Runs a program until standard input closes, so that it can't outlive a parent that was killed."""

import subprocess
import sys
import threading

if __name__ == "__main__":
    program = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def stop_when_orphaned() -> None:
        open(sys.stdin.fileno(), "rb", buffering=0).read()  # noqa: SIM115
        program.terminate()

    threading.Thread(target=stop_when_orphaned, daemon=True).start()
    sys.exit(program.wait())
