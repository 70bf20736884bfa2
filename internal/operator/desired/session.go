package desired

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
)

const sessionPort = "8093"

// sessionServer returns the managers' [session_server]. It is zero if they have none.
func (o Owner) sessionServer() config.SessionServer {
	if o.SessionServer == nil {
		return config.SessionServer{}
	}
	return config.SessionServer{
		ListenAddress:    ":" + sessionPort,
		AdvertiseAddress: cmp.Or(o.SessionServer.AdvertiseAddress, "[${POD_IP}]:"+sessionPort),
		SessionTimeout:   o.SessionServer.SessionTimeout,
	}
}

// sessionEnv returns the variables that give each manager an address of its own.
func (o Owner) sessionEnv() []corev1.EnvVar {
	if o.SessionServer == nil {
		return nil
	}
	field := func(path string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}
	}
	return []corev1.EnvVar{{Name: "POD_IP", ValueFrom: field("status.podIP")}, {Name: "POD_NAME", ValueFrom: field("metadata.name")}}
}
