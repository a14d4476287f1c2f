"""Time fedkeys beside its peers, and print Markdown tables. It picks up where it stopped.

make bench [ARGS='--only throughput'] [PEERS=an-existing-environment]
make bench-search [ARGS='--only target']
"""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from peers import likeness, machine, recipe, search, target, throughput_report, tuned
from peers.launch import Peers
from peers.results import Results
from peers.stopwatch import BenchError
from peers.throughput import ARMS, Throughput, usual_arms

_LAYOUT_ROUNDS = 20
_PARTS = ["throughput", "target"]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--peers", type=Path, required=True, help="The peers' virtual environment.")
    add("--out", type=Path, default=Path("build/bench"), help="Where results and logs go. Default: %(default)s.")
    add("--only", choices=_PARTS, help="One part of the benchmark, or of the search.")
    add("--search", action="store_true", help="Find the peers' best settings instead.")
    add("--fresh", action="store_true", help="Set earlier results aside, as after a change to fedkeys.")
    add("--repeats", type=int, default=3, help="Turns of each arm. 0 only prints. Default: %(default)s.")
    add("--cores", type=int, default=2, help="Default: %(default)s.")
    add("--arms", nargs="+", choices=ARMS, metavar="ARM", help="Of: " + ", ".join(ARMS))
    # A default run of `fedavg` scores everyone once in 60 rounds, so 60 give scoring its usual share of the time.
    add("--rounds", type=int, default=60, help="The most rounds of a throughput arm. Default: %(default)s.")
    add("--seconds", type=float, default=20, help="A peer's time for them; fedkeys has thrice. Default: %(default)s.")
    add("--corpus", choices=["chat", "shakespeare"], default="chat", help="For throughput. Default: %(default)s.")
    add("--target", type=float, default=recipe.TARGET, help="The accuracy to race to. Default: %(default)s.")
    add("--target-seconds", type=float, default=400, help="The time for that. Default: %(default)s.")
    given = parser.parse_args()
    if given.rounds < 2 or given.cores < 1 or given.repeats < 0 or min(given.seconds, given.target_seconds) <= 0:
        parser.error("--rounds must be 2 or more, --cores and the times above 0, and --repeats not negative.")
    return given


def main(given: argparse.Namespace) -> list[str]:
    """What went wrong."""
    peers = Peers(given.peers.resolve())
    out, cores, failures = given.out.resolve(), given.cores, []
    peers.check()
    machine.keep_to(cores)
    out.mkdir(parents=True, exist_ok=True)
    described, parts = machine.describe(peers), [given.only] if given.only else _PARTS

    def results_of(name: str, **conditions: object) -> Results:
        return Results(out / f"{name}.json", described | {"recipe": recipe.RECIPE} | conditions, fresh=given.fresh)

    if given.search:
        if "throughput" in parts:
            search.choose_layouts(
                peers, results_of("layouts"), out / "layouts", cores, min(given.rounds, _LAYOUT_ROUNDS)
            )
        if "target" in parts:
            search.choose_strategy(peers, results_of("strategies"), given.target)
        return failures

    layouts = {peer: tuned.layout(peer, cores) for peer in ("flower", "pfl")}
    print(machine.introduction(described), flush=True)
    if "throughput" in parts:
        results = results_of(
            "throughput", rounds=given.rounds, seconds=given.seconds, corpus=given.corpus, layouts=layouts
        )
        throughput = Throughput(peers, out / "throughput", cores, given.rounds, given.seconds, given.corpus)
        arms = given.arms or usual_arms(bf16=described["bf16"])
        throughput.run(results, arms, given.repeats)
        tables = throughput_report.report(results), likeness.check(throughput, results)
        print("\n## Characters a second", *tables, sep="\n\n", flush=True)
        failures += results.failures
    if "target" in parts:
        flower = {"strategy": asdict(tuned.strategy()), "layout": layouts["flower"]}
        results = results_of("target", target=given.target, seconds=given.target_seconds, flower=flower)
        target.Race(peers, out / "target", cores, given.target, given.target_seconds).run(results, given.repeats)
        print(f"\n## Time to {given.target:.0%}", target.report(results), sep="\n\n", flush=True)
        failures += results.failures
    return failures


if __name__ == "__main__":
    try:
        sys.exit("\n".join(f"FAILED: {failure}" for failure in main(_arguments())) or 0)
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command picks up where this one stopped.")
