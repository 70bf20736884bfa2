package desired

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/api/v1beta2"
)

// ObjectKind is the kind of object that a Reference names.
type ObjectKind string

// The kinds that a spec can refer to.
const (
	Secret    ObjectKind = "Secret"
	ConfigMap ObjectKind = "ConfigMap"
)

// Reference names an object in the owner's namespace, and perhaps one of its keys.
type Reference struct {
	Kind      ObjectKind
	Name, Key string
}

// Object returns the kind and the name, as in "Secret tokens".
func (r Reference) Object() string { return string(r.Kind) + " " + r.Name }

// CredentialReference returns the Secret key that holds a token. It returns false for a token that is written in the spec.
func CredentialReference(credential *v1beta2.Credential) (Reference, bool) {
	if credential == nil || credential.SecretKey == nil {
		return Reference{}, false
	}
	return Reference{Secret, credential.SecretKey.Name, cmp.Or(credential.SecretKey.Key, "token")}, true
}

// CAReference returns the key that holds the CA. It returns false if there is no CA, or it is written in the spec.
func (o Owner) CAReference() (Reference, bool) {
	switch {
	case o.CA == nil:
	case o.CA.SecretKey != nil:
		return Reference{Secret, o.CA.SecretKey.Name, cmp.Or(o.CA.SecretKey.Key, KeyCA)}, true
	case o.CA.ConfigMapKey != nil:
		return Reference{ConfigMap, o.CA.ConfigMapKey.Name, cmp.Or(o.CA.ConfigMapKey.Key, KeyCA)}, true
	}
	return Reference{}, false
}

// PodReference is a reference from the managers' pod: a variable if it has a key, and otherwise a volume.
type PodReference struct {
	Reference
	Optional bool
}

// PodReferences returns those of runner_env and runner_volumes, in the order of the spec.
func (o Owner) PodReferences() (all []PodReference) {
	add := func(kind ObjectKind, name, key string, optional *bool) {
		all = append(all, PodReference{Reference{kind, name, key}, optional != nil && *optional})
	}
	for _, variable := range o.Env {
		from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{})
		if key := from.SecretKeyRef; key != nil {
			add(Secret, key.Name, key.Key, key.Optional)
		}
		if key := from.ConfigMapKeyRef; key != nil {
			add(ConfigMap, key.Name, key.Key, key.Optional)
		}
	}
	for _, volume := range o.Volumes {
		if source := volume.Secret; source != nil {
			add(Secret, source.SecretName, "", source.Optional)
		}
		if source := volume.ConfigMap; source != nil {
			add(ConfigMap, source.Name, "", source.Optional)
		}
	}
	return all
}

// Watched names every Secret and ConfigMap whose change matters to the owner, as Reference.Object does.
func (o Owner) Watched() (objects []string) {
	add := func(reference Reference, exists bool) {
		if exists {
			objects = append(objects, reference.Object())
		}
	}
	add(Reference{Kind: Secret, Name: o.ChildName()}, true)
	add(o.CAReference())
	for _, entry := range o.Entries {
		add(CredentialReference(entry.Authentication.Token))
		add(CredentialReference(entry.Authentication.AccessToken))
		add(Reference{Kind: Secret, Name: entry.CacheSecretName}, entry.CacheSecretName != "")
	}
	for _, reference := range o.PodReferences() {
		add(reference.Reference, true)
	}
	return objects
}
