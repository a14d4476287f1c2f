"""The fedkeys side of score.py: print held-out messages, and then answer one request a line, all as JSON."""

import json
import sys
from pathlib import Path

from fedkeys import Config, Keyboard
from fedkeys.evaluation.scores import fleet_of, people_of

if __name__ == "__main__":
    run = Path(sys.argv[1])
    keyboard = Keyboard.load(run)
    print(json.dumps([person.messages[0] for person in fleet_of(people_of(run, Config())[1])]), flush=True)
    for method, text in map(json.loads, sys.stdin):
        print(json.dumps(getattr(keyboard, method)(text)), flush=True)
