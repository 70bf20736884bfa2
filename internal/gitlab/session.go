package gitlab

// Session is a web terminal that a job request offers. GitLab keeps it with the job that it assigns, and nothing can change it later.
type Session struct {
	// URL, with "/exec" added, is the terminal's WebSocket.
	URL string `json:"url"`
	// Certificate is the one that the server has, in PEM.
	Certificate string `json:"certificate"`
	// Authorization is the whole value of that header.
	Authorization string `json:"authorization"`
}

// WithSession returns the identity for one job request that offers the session, which may be nil.
func (i Identity) WithSession(session *Session) Identity {
	i.Session = session
	i.Info.Features.Session = session != nil
	i.Info.Features.Terminal = session != nil
	return i
}
