"""Every option, declared once. Flags, study files and run folders all come from these classes."""
