"""Another availability model: every phone charges for one hour a night, starting between 22:00 and 01:00."""

import fedkeys

HOUR, DAY = 3_600, 86_400


def at_bedtime(phone: int, after: float) -> tuple[float, float]:
    """The phone's first session that ends later than `after`, in seconds from the first midnight."""
    bedtime = (22 + phone % 4) * HOUR
    night = (after - bedtime - HOUR) // DAY + 1
    return night * DAY + bedtime, night * DAY + bedtime + HOUR


def main(config: fedkeys.Config) -> fedkeys.Summary:
    def show(record: fedkeys.RoundRecord) -> None:
        print(f"{record.simulated_seconds % DAY / HOUR:4.1f} h, {record.online} online,", record.describe())

    summary = fedkeys.simulate(config, availability=at_bedtime, on_round=show)
    print(f"{summary.accuracy:.1%} after {summary.simulated_seconds / DAY:.1f} days, in {summary.folder}")
    return summary


if __name__ == "__main__":
    main(fedkeys.Config(rounds=60))
