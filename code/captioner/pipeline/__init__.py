"""The jobs: each joins data, encoders, models and scores into something a user asks for."""
