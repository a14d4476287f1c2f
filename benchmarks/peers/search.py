"""Find the peers' best settings, and store them in `tuned.json`. Strategies are judged on the tuning slice alone.

Flower's strategies are tried through fedkeys, which is quicker, with steps that are first checked against Flower's.
"""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import fedkeys
from peers import recipe, tuned
from peers.adapters.strategies import Strategy
from peers.launch import Layout, Peers
from peers.results import Result, Results, note
from peers.stopwatch import BenchError
from peers.throughput import ARMS, Throughput

CANDIDATES = [
    Strategy("FedAdam", 0.01, tau=1e-5),
    Strategy("FedAdam", 0.02, tau=1e-5),
    Strategy("FedAdam", 0.02, tau=1e-4, client_lr=0.3),
    Strategy("FedAdam", 0.04, tau=1e-3),
    Strategy("FedYogi", 0.02, tau=1e-4),
    Strategy("FedAdagrad", 0.1, tau=1e-4),
    Strategy("FedAvgM", 1.0),
]
# Every candidate runs the first schedule, the best two the second, and the winner goes on until one is long enough.
SCHEDULES = [100, 400, 550, 750]
_FINALISTS = 2
_SEED = 100  # none of the benchmark's


def choose_strategy(peers: Peers, results: Results, target: float) -> None:
    peers.output_of("-m", "peers.adapters.check_strategies")
    field, trials = CANDIDATES, []
    for stage, rounds in enumerate(SCHEDULES):
        scores = {}
        for strategy in (replace(each, rounds=rounds) for each in field):
            trials.append(results.ensure(str(strategy), lambda strategy=strategy: _trial(strategy)))
            scores[strategy] = trials[-1]["accuracy"]
            note(f"  {scores[strategy]:.2%}")
        field = sorted(scores, key=scores.get, reverse=True)[: 1 if stage else _FINALISTS]
        if scores[field[0]] >= target:
            break
    tuned.update(strategy=asdict(field[0]), strategy_trials=trials)
    print(f"Flower's strategy: {field[0]}. It scored {scores[field[0]]:.2%} on the tuning slice.")


def _trial(strategy: Strategy) -> Result:
    settings = recipe.RECIPE | {"client_lr": strategy.client_lr, "rounds": strategy.rounds, "seed": _SEED}
    with tempfile.TemporaryDirectory() as scratch:
        config = fedkeys.Config(**settings, tuning=True, broker="memory", eval_every=strategy.rounds, out=scratch)
        try:
            summary = fedkeys.simulate(config, server_step=strategy.step, server_lr=strategy.rate)
        except fedkeys.RunError as error:
            return {"strategy": str(strategy), "accuracy": 0.0, "error": str(error)}
    return {"strategy": str(strategy), **{key: summary[key] for key in ("accuracy", "chars_trained")}}


def choose_layouts(peers: Peers, results: Results, folder: Path, cores: int, rounds: int) -> None:
    """A process a core, or a thread a core. Flower's actors wait between phones, so it also tries a spare one."""
    throughput, trials = Throughput(peers, folder, cores, rounds, seconds=60), []
    layouts = tuned.read()["layouts"]
    usual = [Layout(cores), Layout(1, cores)]
    for name, options in {"Flower fp32": [*usual, Layout(cores + 1)], "pfl fp32": usual}.items():
        rates = {}
        for layout in options:
            result = results.ensure(f"{name}, {layout}", lambda n=name, each=layout: throughput.measure(n, each))
            if result is None:
                raise BenchError(f"{name} failed with {layout}, so no layout was chosen.")
            rates[layout] = round(result["chars_per_second"])
            trials.append({"arm": name, **layout._asdict(), "chars_per_second": rates[layout]})
        best = layouts[f"{ARMS[name].program} on {cores} cores"] = max(rates, key=rates.get)
        print(f"{name} is fastest with {best}.")
    tuned.update(layouts=layouts, layout_trials=trials)
