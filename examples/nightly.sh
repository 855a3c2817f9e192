#!/bin/sh
# A nightly job: fit the policy, write the lists, check them against it, and publish.
# Run it in a folder that holds the tables and policy.toml, such as the one that `evenrank demo`
# writes. A running `evenrank serve policy.evenrank` picks the new policy up by itself.
set -eu

evenrank rank ratings.csv --users users.csv --by gender,age -o board.csv

evenrank rerank candidates.csv --items items.csv --history ratings.csv --policy policy.toml \
    --save next.evenrank -o next.parquet --json > rerank.json

# Exits 1, and so publishes nothing, if the lists break a cap or miss a floor.
evenrank audit lists next.parquet --items items.csv --policy policy.toml -o report.html

mv next.parquet lists.parquet
mv next.evenrank policy.evenrank
