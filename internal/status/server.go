package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Server serves a manager's status, metrics and health at its listen_address. All routes are read-only.
type Server struct {
	// Metrics is the registry behind /metrics. It starts with the collectors of the process and of the report.
	Metrics *prometheus.Registry
	source  atomic.Pointer[func() Report]
	config  atomic.Pointer[Config]
}

// NewServer returns a server that reports a starting manager, until SetSource is called.
func NewServer(systemID string) *Server {
	s := &Server{Metrics: prometheus.NewRegistry()}
	s.config.Store(&Config{})
	s.SetSource(func() Report { return NewReport(systemID, Starting) })
	s.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), reportCollector(s.report))
	return s
}

// SetSource makes the server take its reports from a manager that has started.
func (s *Server) SetSource(source func() Report) { s.source.Store(&source) }

// RecordConfig records that a file was read, and the error that kept it from being used, if any.
func (s *Server) RecordConfig(checksum string, err error) {
	config := &Config{Checksum: checksum, Read: time.Now()}
	if err != nil {
		config.Error = err.Error()
	}
	s.config.Store(config)
}

func (s *Server) report() Report {
	config := *s.config.Load() // first, so that the report is no older
	report := (*s.source.Load())()
	report.Managers[0].Config = config
	return report
}

// Routes returns the handler. It serves pprof only with profiling, since profiles show the command line and cost time to take.
func (s *Server) Routes(profiling bool) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	routes.Handle("GET /{$}", http.RedirectHandler("status", http.StatusFound))
	routes.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { servePage(w, s.report()) })
	routes.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.report()) // the reader has gone
	})
	// Liveness builds a report, which takes the manager's locks. So a deadlocked manager does not answer.
	routes.HandleFunc("GET /health/live", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, s.report().Managers[0].Phase) })
	routes.HandleFunc("GET /health/ready", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.report().Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	if profiling {
		routes.HandleFunc("GET /debug/pprof/", pprof.Index)
		routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return routes
}

// Listen serves at the address until stop is called.
func (s *Server) Listen(address string, profiling bool, log *slog.Logger) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen_address: %w", err)
	}
	server := &http.Server{Handler: s.Routes(profiling), ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("Metrics are no longer served", "error", err)
		}
	}()
	log.Info("Serving metrics", "address", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
