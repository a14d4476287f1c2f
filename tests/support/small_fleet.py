"""Settings for the corpus of tests/algorithms/conftest.py, with phones that drop out and are late."""

import fedkeys

LEARNING = {"rounds": 8, "cohort": 4, "window": 20, "batch_size": 4, "client_lr": 0.5}
FLEET = {"corpus": "said.csv", "workers": 1, "dropout_rate": 0.2}
ANY_NETWORK = LEARNING | FLEET | {"keep": "last", "eval_every": 4, "over_select": 2, "broker": "memory"}
SMALL = ANY_NETWORK | {"embedding": 4, "hidden": 8}


def small(**changes):
    return fedkeys.Config(**SMALL | changes)
