"""The parts of scripts/benchmark.py. Only the jobs import torch, each in its own process."""
