"""Plots, the report and the web app."""
