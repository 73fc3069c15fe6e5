"""Feature learning: chapter 6 and appendix G."""
