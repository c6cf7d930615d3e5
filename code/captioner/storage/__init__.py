"""What users keep on disk: run folders and feature stores."""
