"""A whole algorithm: SCAFFOLD (Karimireddy et al. 2020). It gives the weights of `--algorithm scaffold`.

Run this file, or from its folder: fedkeys run --algorithm scaffold:SCAFFOLD
"""

import numpy as np
from numpy.typing import NDArray

import fedkeys


def client_update(task: fedkeys.LocalTask) -> fedkeys.LocalResult:
    """Correct each step by c − c_i: the fleet's usual gradient, less this phone's."""
    if not task.batches:
        return fedkeys.LocalResult({}, state=task.state)
    c = {name: task.broadcast.get(name, 0) for name in task.model}  # the broadcast and the state start empty
    c_i = {name: task.state.get(name, 0) for name in task.model}
    weights = task.model
    for batch in task.batches:
        gradient = task.gradient(weights, batch)
        weights = task.step(weights, {name: gradient[name] - c_i[name] + c[name] for name in weights})
    change, total_rate = task.change_to(weights), len(task.batches) * task.work.learning_rate
    moved = {name: -change[name] / total_rate - c[name] for name in change}  # how far c_i moves
    return fedkeys.LocalResult(change, extras=moved, state={name: c_i[name] + moved[name] for name in change})


def broadcast(round: fedkeys.RoundResult) -> dict[str, NDArray[np.float32]]:
    """Keep c the mean of every phone's c_i. `round.extras` is the sum of how far those moved."""
    share = float(round.broadcast.get("phones", 0)) / round.phones  # 1, unless the fleet has grown
    c = {name: total / round.phones + share * round.broadcast.get(name, 0) for name, total in round.extras.items()}
    return c | {"phones": np.array(round.phones, np.float32)}


SCAFFOLD = fedkeys.Algorithm(
    client_update=client_update,
    extra_shapes=lambda shapes: shapes,  # phones send one more array for each of the model's
    broadcast=broadcast,
    defaults={"weighting": "uniform"},
)


def main(config: fedkeys.Config) -> fedkeys.Summary:
    summary = fedkeys.simulate(config, algorithm=SCAFFOLD, on_round=lambda record: print(record.describe()))
    print(f"{summary.accuracy:.1%} in {summary.folder}")
    return summary


if __name__ == "__main__":
    main(fedkeys.Config(rounds=40, devices=50, hidden=64))
