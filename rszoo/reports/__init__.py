"""Pages, figures and templates, for both workflows and the leaderboard."""
