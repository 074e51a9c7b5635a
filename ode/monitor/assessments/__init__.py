"""Running summaries of the vehicle events, and the notifications that they raise."""
