"""The policy, its catalogue and profiles, and its saved form."""
