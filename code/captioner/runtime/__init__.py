"""How the code meets the machine: start-up, converted graphs, hardware and threads."""
