"""What this machine has: GPUs with their locks and clocks, memory and disk."""
