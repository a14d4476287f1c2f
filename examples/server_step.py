"""Another server step: Lion (Chen et al. 2023), which moves every weight by the sign of its momentum."""

import numpy as np
from numpy.typing import NDArray

import fedkeys

Arrays = dict[str, NDArray[np.float32]]


def lion(change: Arrays, memory: Arrays, step: int) -> tuple[Arrays, Arrays]:
    """`change` is the round's average. `memory` starts empty, and checkpoints store it."""
    direction = {name: np.sign(0.7 * memory.get(name, 0) + 0.3 * value) for name, value in change.items()}
    return direction, {name: 0.9 * memory.get(name, 0) + 0.1 * value for name, value in change.items()}


def main(config: fedkeys.Config) -> fedkeys.Summary:
    summary = fedkeys.simulate(config, server_step=lion, on_round=lambda record: print(record.describe()))
    print(f"{summary.accuracy:.1%} in {summary.folder}")
    return summary


if __name__ == "__main__":
    main(fedkeys.Config(rounds=60, server_lr=0.01))
