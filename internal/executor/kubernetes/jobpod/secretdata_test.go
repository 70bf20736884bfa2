package jobpod

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestAJobOfAnySizeIsReadBackWholeFromItsSecrets(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	noise := func(size int) string {
		data := make([]byte, size*3/4)
		_, _ = random.Read(data)
		return base64.RawURLEncoding.EncodeToString(data)
	}
	for name, test := range map[string]struct{ script, public, masked, wantSecrets int }{
		"an ordinary job":                {100, 1, 1, 1},
		"a script that just fits":        {1200 << 10, 0, 0, 1},
		"a large script":                 {3 << 20, 0, 0, 3},
		"many variables for a service":   {100, 12, 0, 4},
		"more masks than a Secret holds": {100, 0, 15, 5},
	} {
		t.Run(name, func(t *testing.T) {
			payload := jobWith()
			payload.Steps[0].Script = []string{noise(test.script)}
			payload.Services = []gitlab.Image{{Name: "postgres:17"}}
			for i := range test.public + test.masked {
				payload.Variables = append(payload.Variables, gitlab.Variable{Key: fmt.Sprint("V", i), Value: noise(100 << 10), Public: i < test.public, Masked: i >= test.public})
			}
			plan, objects := mustBuild(t, kubernetes, payload)
			plan.Preamble = []byte(noise(preambleRoom))
			if err := objects.UpdatePlan(plan); err != nil {
				t.Fatal(err)
			}
			data := objects.SecretData
			equal(t, []int{len(data), SecretCount(data[0])}, []int{test.wantSecrets, test.wantSecrets})

			byName := map[string]*corev1.Secret{}
			for _, secret := range Secrets(objects.Pod, data) {
				byName[secret.Name] = secret
				size := 0
				for _, value := range secret.Data {
					size += len(value)
				}
				if size > corev1.MaxSecretSize {
					t.Errorf("%s holds %d bytes", secret.Name, size)
				}
			}
			for i, variable := range objects.Pod.Spec.Containers[2].Env {
				from := variable.ValueFrom.SecretKeyRef
				if string(byName[from.Name].Data[from.Key]) != plan.Services[0].Variables[i].Value {
					t.Errorf("the service gets another value for %s", variable.Name)
				}
			}
			if read, err := data.Plan(); err != nil || !slices.Equal(read.Steps[0].Script, plan.Steps[0].Script) || string(read.Preamble) != string(plan.Preamble) {
				t.Errorf("the plan is not read back: %v", err)
			}
			if record, err := data.Record(); err != nil || !slices.Equal(record.Masks, plan.Record.Masks) {
				t.Errorf("the record is not read back: %v", err)
			}
			if forEarlierRelease, err := job.DecodeRecord(data[0][RecordKey]); err != nil || !slices.Contains(forEarlierRelease.Masks, payload.Token) {
				t.Errorf("the first Secret has no record that masks the token: %v", err)
			}
		})
	}
}
