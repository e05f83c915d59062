"""Hands jobs to Slurm and asks how they are doing. Slurm does all the scheduling."""
