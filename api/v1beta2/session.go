package v1beta2

// SessionServer serves the web terminal, at port 8093 of each manager.
type SessionServer struct {
	// Where GitLab reaches each manager, as "host:port". It can hold ${POD_IP} and ${POD_NAME}. Default: the pod's address. A change replaces the managers.
	AdvertiseAddress string `json:"advertise_address,omitempty"`
	// The seconds for which an open terminal keeps a job running after its last stage. Default 1800.
	// +kubebuilder:validation:Minimum=1
	SessionTimeout int `json:"session_timeout,omitempty"`
}
