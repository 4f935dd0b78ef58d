"""Rules that follow a stream from row to row, without being estimated afresh."""
