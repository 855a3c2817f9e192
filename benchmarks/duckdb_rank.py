"""A peer of `evenrank rank`: a Bayesian average in DuckDB that counts each person once.

It checks nothing and reads no dates, so any one of a person's ratings of an item counts.
"""

import sys

import duckdb

PRIOR_RATINGS = 10
BOARD = """
WITH votes AS (
    SELECT item_id, any_value(rating) AS rating FROM ratings GROUP BY user_id, item_id
), items AS (
    SELECT item_id, sum(rating) AS total, count(*) AS count FROM votes GROUP BY item_id
)
SELECT
    item_id,
    (total + {prior} * sum(total) OVER () / sum(count) OVER ()) / (count + {prior}) AS score,
    total / count AS mean,
    count
FROM items
ORDER BY score DESC
"""


def main(source: str, target: str) -> None:
    duckdb.read_csv(source, dtype={"rating": "TINYINT"}).create_view("ratings")
    duckdb.sql(BOARD.format(prior=PRIOR_RATINGS)).write_csv(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
