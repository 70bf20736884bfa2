package desired

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func podOf(t *testing.T, spec string, installation Installation) corev1.PodSpec {
	t.Helper()
	deployment, err := runner(t, spec).Deployment(installation, nil)
	if err != nil {
		t.Fatal(err)
	}
	return deployment.Spec.Template.Spec
}

func variable(container corev1.Container, name string) (value string) {
	for _, each := range container.Env {
		if each.Name == name {
			value = each.Value
		}
	}
	return value
}

func TestOpenShiftChoosesTheManagersUser(t *testing.T) {
	pod := podOf(t, "", Installation{Image: "berth:1", OpenShift: true})
	if got := pod.Containers[0].SecurityContext; got.RunAsUser != nil || got.RunAsGroup != nil || !*got.RunAsNonRoot || pod.SecurityContext != nil {
		t.Errorf("on OpenShift: %v and %v", got, pod.SecurityContext)
	}
	if mode := pod.Volumes[0].Secret.DefaultMode; mode != nil && *mode&0o004 == 0 {
		t.Errorf("not every user can read a config with mode %o", *mode)
	}
	if got := podOf(t, "", Installation{Image: "berth:1"}).Containers[0].SecurityContext; got.RunAsUser == nil || *got.RunAsUser == 0 {
		t.Errorf("elsewhere the image's user, root, would be refused: %v", got)
	}
}

func TestAManagerIsToldOfItsPullSecrets(t *testing.T) {
	const own = "runner_image_pull_secrets: [{name: b}, {name: a}, {name: b}, {}]"
	for _, c := range []struct {
		spec      string
		operators []string
		want      string
	}{
		{"", nil, ""},
		{own, nil, "a,b"},
		{"", []string{"registry"}, "berth-pull-gitlab-runner-ci"},
		{own + ", runner_image: 'berth:1'", []string{"registry"}, "a,b,berth-pull-gitlab-runner-ci"},
		{own + ", runner_image: 'other:1'", []string{"registry"}, "a,b"},
	} {
		pod := podOf(t, c.spec, Installation{Image: "berth:1", PullSecrets: c.operators})
		manager := pod.Containers[0]
		var pulled, mounted []string
		for _, secret := range pod.ImagePullSecrets {
			pulled = append(pulled, secret.Name)
		}
		for _, mount := range manager.VolumeMounts {
			volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
			if volume.Secret != nil && mount.MountPath == variable(manager, "BERTH_AGENT_PULL_SECRETS_DIR")+"/"+volume.Secret.SecretName {
				mounted = append(mounted, volume.Secret.SecretName)
			}
		}
		if named := variable(manager, "BERTH_AGENT_PULL_SECRETS"); named != c.want || strings.Join(pulled, ",") != c.want || strings.Join(mounted, ",") != c.want {
			t.Errorf("%+v: the variable is %q, the kubelet has %v, and %v are mounted", c, named, pulled, mounted)
		}
	}
}

func TestOnlyLoginsForTheImagesRegistryAreShared(t *testing.T) {
	const auths = `{"https://index.docker.io/v1/": {}, "registry.example.com": {}, "https://registry.example.com/ci": {}, "*.example.com": {}, "example.com:5000": {}}`
	for image, want := range map[string]string{
		"registry.example.com/ci/berth:1": "*.example.com https://registry.example.com/ci registry.example.com",
		"example.com:5000/berth":          "example.com:5000",
		"team/berth":                      "https://index.docker.io/v1/",
		"example.org/berth":               "",
	} {
		for _, secret := range []*corev1.Secret{
			{Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{".dockerconfigjson": []byte(`{"auths": ` + auths + `}`)}},
			{Type: corev1.SecretTypeDockercfg, Data: map[string][]byte{".dockercfg": []byte(auths)}},
		} {
			logins := Logins{}
			err := logins.Add(secret, image)
			if got := strings.Join(slices.Sorted(maps.Keys(logins)), " "); err != nil || got != want {
				t.Errorf("%s, from a %s: got %q (%v)", image, secret.Type, got, err)
			}
		}
	}
	if (Logins{}).Add(&corev1.Secret{Data: map[string][]byte{"password": []byte("hunter2")}}, "berth") == nil {
		t.Error("a Secret of another type passed")
	}
}
