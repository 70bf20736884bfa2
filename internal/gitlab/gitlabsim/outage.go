package gitlabsim

import (
	"bytes"
	"io"
	"net/http"
)

// Outage is a way in which the server misbehaves.
type Outage int

// The outages. All but LostReplies apply to git too. None of them ends a job request that is already held.
const (
	None Outage = iota
	// BadGateway answers 502, as a proxy without a backend does.
	BadGateway
	// Throttled answers 429 with Retry-After: 1.
	Throttled
	// Hang answers nothing until the outage ends or the client leaves.
	Hang
	// LostReplies lets API calls with a job token take effect, and then drops the connection.
	LostReplies
)

// hangReadAhead covers any request but a large upload.
const hangReadAhead = 2 << 20

// SetOutage starts an outage, or ends one with None.
func (s *Server) SetOutage(o Outage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage = o
	s.outageChanged.notify()
}

func (s *Server) currentOutage() (_ Outage, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outage, s.outageChanged.next()
}

// withOutages puts the outages that keep a request from taking effect in front of next.
func (s *Server) withOutages(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch s.waitOutHang(r) {
		case BadGateway:
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(http.StatusBadGateway)
			_, _ = io.WriteString(w, "<html><body><h1>502 Bad Gateway</h1></body></html>\n")
		case Throttled:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Retry later", http.StatusTooManyRequests)
		case Hang:
			panic(http.ErrAbortHandler)
		case None, LostReplies:
			next(w, r)
		}
	}
}

// waitOutHang returns the outage that applies to the request. That is Hang only if the client or the server left first.
func (s *Server) waitOutHang(r *http.Request) Outage {
	outage, changed := s.currentOutage()
	if outage != Hang {
		return outage
	}
	// net/http notices a client that leaves only once the body has been read.
	start, err := io.ReadAll(io.LimitReader(r.Body, hangReadAhead))
	if err != nil {
		return Hang
	}
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(start), r.Body))
	for outage == Hang {
		select {
		case <-changed:
			outage, changed = s.currentOutage()
		case <-r.Context().Done():
			return Hang
		case <-s.closing:
			return Hang
		}
	}
	return outage
}

// withLostReplies puts LostReplies in front of next.
func (s *Server) withLostReplies(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if outage, _ := s.currentOutage(); outage == LostReplies {
			next(lostReply{}, r)
			panic(http.ErrAbortHandler)
		}
		next(w, r)
	}
}

type lostReply struct{}

func (lostReply) Header() http.Header            { return http.Header{} }
func (lostReply) Write(data []byte) (int, error) { return len(data), nil }
func (lostReply) WriteHeader(int)                {}
