"""A counting task: how long are people's messages? The server learns only a noised sum, under masks."""

import numpy as np

import fedkeys

EDGES = (0, 5, 10, 20, 40, 80, 160, np.inf)
Arrays = dict[str, np.ndarray]


def on_phone(arrays: Arrays, messages: list[str]) -> Arrays:
    """Share one vote among the lengths. Shares that add up to 1 have a norm of 1 at most, which is the bound."""
    counts, _ = np.histogram([len(message) for message in messages], EDGES)
    return {"people": counts / max(len(messages), 1)}


def apply(arrays: Arrays, total: Arrays, noise: float) -> Arrays:
    return {"people": total["people"], "noise": np.array(noise)}


TASK = fedkeys.Task(
    start={"people": np.zeros(len(EDGES) - 1)},
    on_phone=on_phone,
    apply=apply,
    bound=1,
    defaults={"secure": True, "dp_epsilon": 1},
)


def main(config: fedkeys.Config) -> fedkeys.Summary:
    summary = fedkeys.simulate(config, task=TASK)
    shares, noise = (summary.result[name] / summary.reported for name in ("people", "noise"))
    for shortest, share in zip(EDGES, shares, strict=False):
        print(f"from {shortest:3} characters: {share:6.1%} ± {noise:.1%}")
    print(f"{summary.reported} phones, ε = {summary.privacy['epsilon']:.2f}")
    return summary


if __name__ == "__main__":
    main(fedkeys.Config())
