"""What trainers need apart from a network, such as likelihoods and threads, and what a fit returns."""
