#!/bin/sh
# A nightly job: fit the prices, write the lists and the policy, then check the result.
# Run it in a folder that holds the tables, such as the one that `evenrank demo` writes.
# A running `evenrank serve policy.evenrank` picks the new policy up by itself.
set -eu

evenrank rank ratings.csv --users users.csv --by gender,age -o board.csv

evenrank rerank candidates.csv --items items.csv --history ratings.csv \
    --protect seller_size=small --share 0.3 --cap seller=2 \
    --save next.evenrank -o next.parquet --json > rerank.json

# Exits 1, and so publishes nothing, if small sellers get under 80% of their due.
evenrank audit lists next.parquet --items items.csv --protect seller_size=small \
    --baseline catalogue --fail-under 0.8 -o report.html

mv next.parquet lists.parquet
mv next.evenrank policy.evenrank
