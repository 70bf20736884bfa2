package azuretest

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// Kind is a kind of request, by its operation id in the specification.
type Kind string

// The kinds. GetOperation is the URL in the Azure-AsyncOperation header.
const (
	Get            Kind = "VirtualMachineScaleSets_Get"
	Update         Kind = "VirtualMachineScaleSets_Update"
	Delete         Kind = "VirtualMachineScaleSets_DeleteInstances"
	ListMachines   Kind = "VirtualMachineScaleSetVMs_List"
	ListInterfaces Kind = "NetworkInterfaces_ListVirtualMachineScaleSetNetworkInterfaces"
	ListPublicIPs  Kind = "PublicIPAddresses_ListVirtualMachineScaleSetPublicIPAddresses"
	GetOperation   Kind = "GetOperation"
)

const (
	computeVersion = "2024-07-01"
	networkVersion = "2018-10-01"
	operationsPath = "/subscriptions/sub/providers/Microsoft.Compute/locations/westeurope/operations/"
)

// Credential is an identity that calls nothing.
type Credential struct{}

// GetToken implements azcore.TokenCredential.
func (Credential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: "token", ExpiresOn: time.Now().Add(time.Hour)}, nil
}

// Interceptor takes a request under the lock. It may answer it, or call serve to have the fake do so.
type Interceptor func(w http.ResponseWriter, serve func(http.ResponseWriter))

// Intercept gives the next requests of a kind to the interceptors, one each.
func (s *ScaleSet) Intercept(kind Kind, interceptors ...Interceptor) {
	s.With(func() { s.interceptors[kind] = append(s.interceptors[kind], interceptors...) })
}

// Refuse answers with an error in Azure's form.
func Refuse(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, `{"error": {"code": %q, "message": %q}}`, code, message)
}

// Throttle answers that the request may be made again after a time.
func Throttle(w http.ResponseWriter, wait time.Duration) {
	w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	Refuse(w, http.StatusTooManyRequests, "OperationNotAllowed", "Too many requests have been received.")
}

func reply(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}

// Do implements policy.Transporter without a network, for a test on a fake clock.
func (s *ScaleSet) Do(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, request)
	response := recorder.Result()
	response.Request = request
	return response, nil
}

type route struct {
	kind    Kind
	version string
	serve   func(http.ResponseWriter, *http.Request)
}

func (s *ScaleSet) route(r *http.Request) (found route, ok bool) {
	if strings.HasPrefix(r.URL.Path, operationsPath) {
		return route{GetOperation, computeVersion, s.serveOperation}, true
	}
	rest, isOurs := strings.CutPrefix(r.URL.Path, Path)
	found, ok = map[string]route{
		"GET ":                   {Get, computeVersion, s.serveModel},
		"PATCH ":                 {Update, computeVersion, s.serveUpdate},
		"POST /delete":           {Delete, computeVersion, s.serveDelete},
		"GET /virtualMachines":   {ListMachines, computeVersion, s.serveMachines},
		"GET /networkInterfaces": {ListInterfaces, networkVersion, s.serveInterfaces},
		"GET /publicipaddresses": {ListPublicIPs, networkVersion, s.servePublicIPs},
	}[r.Method+" "+rest]
	return found, ok && isOurs
}

func (s *ScaleSet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	found, ok := s.route(r)
	switch {
	case !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "):
		Refuse(w, http.StatusUnauthorized, "AuthenticationFailed", "The Authorization header is missing.")
	case !ok:
		Refuse(w, http.StatusNotFound, "ResourceNotFound", "There is no "+r.URL.Path)
	case r.URL.Query().Get("api-version") != found.version:
		Refuse(w, http.StatusBadRequest, "InvalidApiVersionParameter", "The api-version is invalid.")
	default:
		s.With(func() { s.serve(w, r, found) })
	}
}

func (s *ScaleSet) serve(w http.ResponseWriter, r *http.Request, found route) {
	s.Requests[found.kind]++
	if limit := s.limits[found.kind]; limit != nil && !limit.Allow() {
		s.Throttled++
		Throttle(w, time.Duration((1-limit.Tokens())/float64(limit.Limit())*float64(time.Second)))
		return
	}
	waiting := s.interceptors[found.kind]
	if len(waiting) == 0 {
		found.serve(w, r)
		return
	}
	s.interceptors[found.kind] = waiting[1:]
	waiting[0](w, func(w http.ResponseWriter) { found.serve(w, r) })
}

func (s *ScaleSet) etag() string { return strconv.Quote(strconv.Itoa(s.revision)) }

func (s *ScaleSet) serveModel(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, `{"id": %q, "name": "ci", "location": "westeurope", "etag": %q,
		"sku": {"name": "Standard_D2s_v5", "tier": "Standard", "capacity": %d}, "properties": %s}`, Path, s.etag(), s.Capacity(), s.Properties)
}

func operationURL(r *http.Request, number int) string {
	return fmt.Sprintf("https://%s%s%d?api-version=%s", r.Host, operationsPath, number, computeVersion)
}

func (s *ScaleSet) serveUpdate(w http.ResponseWriter, r *http.Request) {
	var update struct{ SKU struct{ Capacity *int } }
	err := json.NewDecoder(r.Body).Decode(&update)
	etag := r.Header.Get("If-Match")
	switch {
	case err != nil || update.SKU.Capacity == nil:
		Refuse(w, http.StatusBadRequest, "BadRequest", "The fake takes only updates of sku.capacity.")
	case etag != "" && etag != s.etag():
		Refuse(w, http.StatusPreconditionFailed, "PreconditionFailed", "The ETag does not match.")
	case *update.SKU.Capacity > s.Quota:
		Refuse(w, http.StatusConflict, "OperationNotAllowed", "The operation would exceed the approved cores quota.")
	default:
		w.Header().Set("Azure-AsyncOperation", operationURL(r, s.resize(*update.SKU.Capacity)))
		s.serveModel(w, r)
	}
}

func (s *ScaleSet) serveDelete(w http.ResponseWriter, r *http.Request) {
	var request struct{ InstanceIDs []string }
	if json.NewDecoder(r.Body).Decode(&request) != nil || len(request.InstanceIDs) == 0 {
		Refuse(w, http.StatusBadRequest, "BadRequest", "instanceIds is required.")
		return
	}
	var machines []*Machine
	for _, id := range request.InstanceIDs {
		m := s.find(id)
		if m == nil {
			reply(w, http.StatusBadRequest, `{"error": {"code": "InvalidParameter", "target": "instanceIds",
				"message": "The provided instanceId %s is not an active Virtual Machine Scale Set VM instanceId."}}`, id)
			return
		}
		machines = append(machines, m)
	}
	url := operationURL(r, s.delete(machines))
	w.Header().Set("Azure-AsyncOperation", url)
	w.Header().Set("Location", url+"&monitor=true")
	w.WriteHeader(http.StatusAccepted)
}

func (s *ScaleSet) serveOperation(w http.ResponseWriter, r *http.Request) {
	number, err := strconv.Atoi(path.Base(r.URL.Path))
	switch {
	case err != nil || number >= len(s.operations):
		Refuse(w, http.StatusNotFound, "NotFound", "There is no such operation.")
	case r.URL.Query().Has("monitor"):
		w.WriteHeader(http.StatusOK)
	case s.operations[number].failure != "":
		reply(w, http.StatusOK, `{"status": %q, "error": {"code": %q, "message": "The operation did not succeed."}}`, s.operations[number].status, s.operations[number].failure)
	default:
		reply(w, http.StatusOK, `{"status": %q}`, s.operations[number].status)
	}
}

// servePage answers with a page of the JSON that render gives for each machine. It leaves out what is empty.
func (s *ScaleSet) servePage(w http.ResponseWriter, r *http.Request, render func(*Machine) string) {
	query := r.URL.Query()
	start, _ := strconv.Atoi(query.Get("$skiptoken"))
	start = min(start, len(s.Machines))
	end := min(start+s.PageSize, len(s.Machines))
	var items []string
	for _, m := range s.Machines[start:end] {
		if item := render(m); item != "" {
			items = append(items, item)
		}
	}
	next := ""
	if end < len(s.Machines) {
		query.Set("$skiptoken", strconv.Itoa(end))
		next = fmt.Sprintf(`, "nextLink": "https://%s%s?%s"`, r.Host, r.URL.Path, query.Encode())
	}
	reply(w, http.StatusOK, `{"value": [%s]%s}`, strings.Join(items, ", "), next)
}

func (m *Machine) path() string { return Path + "/virtualMachines/" + strconv.Itoa(m.Number) }

func (m *Machine) publicIPPath() string {
	return m.path() + "/networkInterfaces/nic/ipConfigurations/ip/publicIPAddresses/public"
}

func (s *ScaleSet) serveMachines(w http.ResponseWriter, r *http.Request) {
	s.servePage(w, r, func(m *Machine) string {
		statuses := fmt.Sprintf(`{"code": %q, "message": "Azure's explanation."}`, path.Join("ProvisioningState", strings.ToLower(m.Provisioning), m.Failure))
		if m.Power != "" {
			statuses += fmt.Sprintf(`, {"code": "PowerState/%s"}`, m.Power)
		}
		view := ""
		if r.URL.Query().Get("$expand") == "instanceView" {
			view = `, "instanceView": {"statuses": [` + statuses + `]}`
		}
		return fmt.Sprintf(`{"id": %q, "name": %q, "instanceId": "%d", "location": "westeurope", "properties": {"vmId": %q, "provisioningState": %q%s}}`,
			m.path(), m.Name(), m.Number, m.VMID, m.Provisioning, view)
	})
}

// serveInterfaces spells the paths in another case than serveMachines, and lists a machine's primary interface and address last.
func (s *ScaleSet) serveInterfaces(w http.ResponseWriter, r *http.Request) {
	s.servePage(w, r, func(m *Machine) string {
		public := ""
		if s.HasPublicIPs {
			public = fmt.Sprintf(`, "publicIPAddress": {"id": %q}`, strings.ToLower(m.publicIPPath()))
		}
		const secondary = `{"properties": {"primary": false, "privateIPAddress": "127.0.2.1"}}`
		return fmt.Sprintf(`{"properties": {"primary": false, "virtualMachine": {"id": %[1]q}, "ipConfigurations": [%[2]s]}},
			{"properties": {"primary": true, "virtualMachine": {"id": %[1]q}, "ipConfigurations": [%[2]s, {"properties": {"primary": true, "privateIPAddress": %[3]q%[4]s}}]}}`,
			strings.ToLower(m.path()), secondary, m.PrivateIP, public)
	})
}

func (s *ScaleSet) servePublicIPs(w http.ResponseWriter, r *http.Request) {
	s.servePage(w, r, func(m *Machine) string {
		if m.PublicIP == "" {
			return ""
		}
		return fmt.Sprintf(`{"id": %q, "properties": {"ipAddress": %q}}`, m.publicIPPath(), m.PublicIP)
	})
}
