"""The figures of the two audits, as labelled Polars tables that describe no individual."""
