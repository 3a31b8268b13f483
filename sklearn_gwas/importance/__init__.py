"""Models that say how important each variant and each of its knockoffs is."""
