"""The leaderboard's tables, plots and files."""
