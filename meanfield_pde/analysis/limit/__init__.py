"""The least error that any schedule and penalty can leave, for one estimate and one source."""
