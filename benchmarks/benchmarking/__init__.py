"""The parts of benchmarks/speed.py. Only the jobs import torch, each in its own process."""
