"""Operations that record a user's decisions: corrections, merges, crops, sets and triplet answers."""
