"""Joins the stages: runs variants on providers and collects the findings."""
