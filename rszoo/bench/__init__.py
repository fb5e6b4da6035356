"""Cost, throughput, result records and the leaderboard."""
