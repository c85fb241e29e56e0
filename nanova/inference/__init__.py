"""The statistics that every network shares: likelihoods, posteriors and conformal intervals."""
