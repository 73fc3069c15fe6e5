"""The discrete network: chapter 3 and appendix C."""
