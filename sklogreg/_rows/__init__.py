"""Sums over blocks of rows, wherever the rows are and however they are stored."""
