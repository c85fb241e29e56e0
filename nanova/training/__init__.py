"""What the trainers of both networks share: the likelihood, a damped step, threads, and the result."""
