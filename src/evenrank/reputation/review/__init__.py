"""What a moderator reviews: bursts, piles and rings."""
