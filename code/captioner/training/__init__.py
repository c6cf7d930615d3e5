"""What surrounds the training loop: schedules, optimizers and whole runs."""
