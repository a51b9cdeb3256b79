"""Imports the models of an MLflow registry."""
