"""Figures, and the audit reports."""
