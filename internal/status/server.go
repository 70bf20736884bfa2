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
	history atomic.Pointer[JobHistory]
	config  atomic.Pointer[Config]
}

// JobHistory is what a manager knows of single jobs, and of those that have ended. Its methods do no I/O.
type JobHistory interface {
	LookUpJob(id int64) Lookup
	Usage() Usage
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

// SetHistory makes the server show the use by project, and answer for single jobs.
func (s *Server) SetHistory(history JobHistory) { s.history.Store(&history) }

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

// reportWithUsage is for people and scripts. Probes and scrapes do without the work of adding it up.
func (s *Server) reportWithUsage() Report {
	report := s.report()
	if history := s.history.Load(); history != nil {
		report.Usage = new((*history).Usage())
	}
	return report
}

// serveJSON serves the report, and with ?job=ID also what is known of that job. An earlier release ignores the query.
func (s *Server) serveJSON(w http.ResponseWriter, r *http.Request) {
	report := s.reportWithUsage()
	if query := r.URL.Query(); query.Has("job") {
		id, err := parseJobID(query.Get("job"))
		if err != nil {
			http.Error(w, "job must be a job's id, such as 1234", http.StatusBadRequest)
			return
		}
		if history := s.history.Load(); history != nil {
			report.Lookup = new((*history).LookUpJob(id))
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(report) // the reader has gone
}

func (s *Server) serveCSV(w http.ResponseWriter, _ *http.Request) {
	history := s.history.Load()
	if history == nil {
		http.Error(w, "the manager is starting", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="berth-usage.csv"`)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_ = WriteCSV(w, (*history).Usage(), time.Now()) // the reader has gone
}

// Routes returns the handler. It serves pprof only with profiling, since profiles show the command line and cost time to take.
func (s *Server) Routes(profiling bool) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	routes.Handle("GET /{$}", http.RedirectHandler("status", http.StatusFound))
	routes.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { servePage(w, s.reportWithUsage()) })
	routes.HandleFunc("GET /status.json", s.serveJSON)
	routes.HandleFunc("GET /usage.csv", s.serveCSV)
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
