package checkout

// withProactiveAuth returns the Git for the job's own repository. A submodule gets the login only if it asks,
// since a public one may refuse this job's token.
func (c *Checkout) withProactiveAuth() Git {
	git := c.Git
	if c.Plan.Source.ProactiveAuth {
		for _, server := range c.Plan.Source.Servers { // for any other, such as a bundle's, git would fail for lack of a login
			git = git.withConfig("http." + server + ".proactiveAuth=basic")
		}
	}
	return git
}

// withCorrelationID returns a Git whose requests have the job's correlation id. That is not in ConfigFile, which git reads twice here.
// Nor is it for one server only: git would then ignore the headers that are set for all.
func (c *Checkout) withCorrelationID(git Git) Git {
	if c.Plan.Source.CorrelationID == "" {
		return git
	}
	return git.withConfig("http.extraHeader=X-Gitaly-Correlation-ID: " + c.Plan.Source.CorrelationID)
}
