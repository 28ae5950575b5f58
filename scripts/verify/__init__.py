"""The parts of verify-gpu."""
