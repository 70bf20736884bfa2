package desired

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/registry"
)

// pullSecretsDir is where a manager finds each of its pull Secrets, in a folder of its name.
const pullSecretsDir = "/etc/berth/pull-secrets"

// SharesPullSecrets reports whether the owner gets a copy of the operator's logins. They are for the operator's image alone.
func (o Owner) SharesPullSecrets(installation Installation) bool {
	return len(installation.PullSecrets) > 0 && cmp.Or(o.Image, installation.Image) == installation.Image
}

func (o Owner) sharedPullSecretName() string { return "berth-pull-" + o.ChildName() }

// SharedPullSecret returns the copy of the operator's logins. It is needed because a pod cannot use a Secret of another namespace.
func (o Owner) SharedPullSecret(logins Logins) *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: o.Meta(),
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: jsonOf(dockerConfig{Auths: logins})},
	}
	secret.Name = o.sharedPullSecretName()
	return secret
}

// Logins are the entries of a Docker config, by registry.
type Logins map[string]json.RawMessage

type dockerConfig struct {
	Auths Logins `json:"auths"`
}

// Add takes a pull Secret's logins for the image's registry, and no others. Of two with one key, the earlier stays.
func (l Logins) Add(secret *corev1.Secret, image string) error {
	var config dockerConfig
	err := json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config)
	if secret.Type == corev1.SecretTypeDockercfg {
		err = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &config.Auths)
	}
	if err != nil { // which could quote a password
		return fmt.Errorf("it has no Docker config under %s", corev1.DockerConfigJsonKey)
	}
	for key, login := range config.Auths {
		if l[key] == nil && isRegistryOf(image, key) {
			l[key] = login
		}
	}
	return nil
}

// isRegistryOf reports whether a login's key names the image's registry. The key may be a URL, and may have wildcards in its host.
func isRegistryOf(image, key string) bool {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return false
	}
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
	if host == "index.docker.io" {
		host = "docker.io"
	}
	matches, _ := path.Match(host, reference.Domain(named)) // a malformed pattern matches nothing
	return matches || host == reference.Domain(named)
}

// pullSecrets names the owner's own, and then the copy of the operator's.
func (o Owner) pullSecrets(installation Installation) (names []string) {
	for _, secret := range o.ImagePullSecrets {
		if secret.Name != "" {
			names = append(names, secret.Name)
		}
	}
	slices.Sort(names)
	if o.SharesPullSecrets(installation) {
		names = append(names, o.sharedPullSecretName())
	}
	return slices.Compact(names)
}

// addPullSecrets adds the Secrets to the pod for the kubelet, and mounts them so that the manager can pull its jobs' agents.
func addPullSecrets(pod *corev1.PodSpec, names []string) {
	if len(names) == 0 {
		return
	}
	manager := &pod.Containers[0]
	manager.Env = slices.Insert(manager.Env, 0, // first, so that runner_env wins
		corev1.EnvVar{Name: registry.PullSecretsVariable, Value: strings.Join(names, ",")},
		corev1.EnvVar{Name: registry.PullSecretsDirVariable, Value: pullSecretsDir})
	for i, name := range names {
		volume := fmt.Sprint("berth-pull-secret-", i)
		source := &corev1.SecretVolumeSource{SecretName: name, Optional: new(true)} // as a pull Secret is to the kubelet
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: source}})
		manager.VolumeMounts = append(manager.VolumeMounts, corev1.VolumeMount{
			Name:      volume,
			MountPath: pullSecretsDir + "/" + name,
			ReadOnly:  true,
		})
	}
}
