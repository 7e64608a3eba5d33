"""Topic models: latent Dirichlet allocation by online EM, Gibbs sampling or variational Bayes."""
