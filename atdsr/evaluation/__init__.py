"""Scoring sets of images, and the tables, sheets and pages that show the scores."""
