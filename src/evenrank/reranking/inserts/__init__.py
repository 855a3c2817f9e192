"""Items that the recommender did not offer, for floors that its candidates cannot fill."""
