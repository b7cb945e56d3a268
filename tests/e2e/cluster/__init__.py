"""Lists of hosts, shards, and Slurm."""
