"""Differential privacy for each person: DP-FTRL with correlated noise, and limits on taking part.

Two runs are adjacent if one phone's reports are all replaced by zeros. Who takes part in which round is the same in
both, and is not hidden. The guarantee covers the noised averages, and so every model; it covers no score or count.
Phones choose when they are there, so nothing is claimed for sampling.
"""
