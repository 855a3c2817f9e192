"""The policy, its catalogue and profiles, and its text and saved forms."""
