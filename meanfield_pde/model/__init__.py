"""What a problem is: sources, score, penalty, prior and start."""
