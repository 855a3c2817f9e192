"""`evenrank recommend`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from evenrank.cli import delivery
from evenrank.cli.options import Output
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError


@Parameter(name="*", group="Holding ratings out")
@dataclass(frozen=True, kw_only=True)
class HoldoutOptions:
    """Options of the train/test split."""

    train_out: Path | None = None
    """Write the ratings that were trained on; they are the --history of other commands."""
    test_out: Path | None = None
    """Hold some ratings out and write them; they are the --test of other commands."""
    split: Literal["random", "temporal"] | None = None
    """Hold out random ratings, the default, or the latest."""
    test_share: float | None = None
    """The share to hold out; 0.2 by default."""
    across_users: bool = False
    """Hold out a share of all ratings, not of each user's; temporal then cuts at one moment."""


@dataclass(frozen=True, kw_only=True)
class _Reading(Common):
    """Here `--split` is the train/test split, and no table has features."""

    split: Annotated[tuple[str, ...], Parameter(parse=False)] = ()


def recommend(
    ratings: Path,
    /,
    *,
    output: Output = None,
    n: Annotated[int, Parameter(name="-n")] = 200,
    factors: int | None = None,
    tune: bool = False,
    core: int | None = None,
    seed: int = 0,
    holdout: HoldoutOptions = HoldoutOptions(),
    common: _Reading = _Reading(),
) -> None:
    """Make candidates from ratings alone, by non-negative matrix factorisation.

    For example:
      evenrank recommend ratings.csv -n 200 -o candidates.parquet
      evenrank recommend ratings.csv --tune -o candidates.parquet \\
          --train-out train.csv --test-out test.csv

    Args:
        ratings: A table of user_id, item_id and perhaps rating and timestamp.
        output: The file for user_id, item_id and score; by default, standard output.
        n: The candidates for each user. Items that the user has are never among them.
        factors: The rank of the factorisation; 40 by default.
        tune: Choose the factors for nDCG at 10, on a validation part of the training ratings.
        core: First keep only users with this many items, and items with this many users.
        seed: The seed of the split and of the factorisation.
    """
    from evenrank.recommender.nmf import DEFAULT_FACTORS
    from evenrank.recommender.pipeline import train_and_test
    from evenrank.tables.files.writing import check_outputs, check_table_format
    from evenrank.tables.reading import Reading

    if tune and factors is not None:
        raise InputError("--tune chooses the factors. Leave out --tune or --factors.")
    paths = output, holdout.train_out, holdout.test_out
    check_outputs(paths, [ratings])
    check_table_format(*paths)
    unsplit = holdout == HoldoutOptions(train_out=holdout.train_out)
    trained = train_and_test(
        ratings,
        Reading(**common.reading()),
        n=n,
        factors=DEFAULT_FACTORS if factors is None and not tune else factors,
        core=core,
        split=None if unsplit else holdout.split or "random",
        test_share=0.2 if holdout.test_share is None else holdout.test_share,
        per_user=not holdout.across_users,
        seed=seed,
    )
    for frame, path in ((trained.train, holdout.train_out), (trained.test, holdout.test_out)):
        if path and frame is not None:
            delivery.deliver(frame, path, as_json=False)
    delivery.deliver(trained.candidates, output, as_json=common.json)
    summary = trained.summary
    lines = []
    if tune:
        scores = ", ".join(f"{row['factors']}: {row['ndcg']:.4f}" for row in summary["tried"])
        lines.append(f"Validation nDCG at 10 by factors: {scores}.")
    lines.append("; ".join(delivery.counted(trained.counts)).capitalize() + ".")
    if "test" in summary:
        lines.append(f"Test nDCG at 10, of users with candidates: {summary['test']['ndcg']:.4f}.")
    delivery.report(summary, lines, as_json=common.json)
