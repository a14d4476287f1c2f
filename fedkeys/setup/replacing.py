"""What a replaced part means for the settings that described the built-in one."""

from collections.abc import Collection
from dataclasses import replace

from fedkeys.config import Config
from fedkeys.config.settings import in_groups
from fedkeys.errors import InputError
from fedkeys.setup.model import shaped_like_init

_DESCRIBED_BY = {
    "selection": ["selection"],
    "server_step": ["server_optimizer"],
    "server_lr": ["server_lr", "server_decay"],
    "network": in_groups("Network"),
    "texts": ["corpus", "person_column", "text_column", "encoding", "split", "tuning"],
    "availability": ["availability"],
}


def refuse_unused(given: Config, replaced: Collection[str]) -> None:
    for part in replaced:
        if unused := [name for name in _DESCRIBED_BY.get(part, ()) if getattr(given, name) is not None]:
            raise InputError(f"Config's {unused[0]} would have no effect, since {part} is replaced. Leave it out.")


def without_unused(config: Config, replaced: Collection[str]) -> Config:
    """So that `config.toml` doesn't describe what never ran."""
    return replace(config, **{name: None for part in replaced for name in _DESCRIBED_BY.get(part, ())})


def suited_to_parts(given: Config, replaced: Collection[str]) -> Config:
    if "server_step" in replaced:  # the rate and the decay that suit Muon would all but stop another step
        given = replace(given, server_optimizer="sgd")
    if "network" not in replaced:
        return shaped_like_init(given)
    if given.kernel == "native" or isinstance(given.workers, str):
        raise InputError("A network of your own trains with torch in this process, not with the native kernel or Ray.")
    # Not every module bears bf16, and decay would shrink its frozen weights too.
    precision = "bf16" if given.train_precision == "bf16" else "fp32"
    return replace(given, kernel="torch", train_precision=precision, weight_decay=given.weight_decay or 0.0)
