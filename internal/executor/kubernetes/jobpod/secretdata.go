package jobpod

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/job"
)

// Nearly every job has one Secret, which serves as its plan, its record and its pull secret. A Secret holds 1 MiB, so a larger job has more.
// The first has the pod's name and says how many there are. It is created last, so that a job can run only once all of them exist.

const (
	// maxRecordInFirst bounds the record in the first Secret, which is all that an earlier release reads.
	maxRecordInFirst = corev1.MaxSecretSize / 2
	// preambleRoom is kept free for what the job's log is told after the pod has been built.
	preambleRoom = 64 << 10
	// maxSecrets is well above what the limits on a payload can come to.
	maxSecrets = 64
)

// SecretData is the content of a job's Secrets, in order.
type SecretData []map[string][]byte

// valuePlace is where the value of a container's variable is.
type valuePlace struct {
	secret int
	key    string
}

// secretLayout says which of a job's Secrets holds what. The plan takes the room that the rest leaves.
type secretLayout struct {
	// withoutPlan has an entry for each Secret.
	withoutPlan SecretData
	values      map[string]valuePlace
}

// layOutSecrets returns the layout for a job whose encoded plan has that size.
func layOutSecrets(plan *job.Plan, planSize int) (*secretLayout, error) {
	first, whole, err := encodeRecord(plan.Record)
	if err != nil {
		return nil, err
	}
	l := &secretLayout{withoutPlan: SecretData{{RecordKey: first}}, values: map[string]valuePlace{}}
	if len(plan.PullSecret) > 0 {
		l.withoutPlan[0][corev1.DockerConfigJsonKey] = plan.PullSecret
	}
	for part := range slices.Chunk(whole, corev1.MaxSecretSize) {
		l.withoutPlan = append(l.withoutPlan, map[string][]byte{RecordKey: part})
	}
	l.addValues(jobContainers(plan))

	room := 0
	for _, data := range l.withoutPlan {
		room += roomIn(data)
	}
	for ; room < planSize+preambleRoom; room += roomIn(nil) {
		l.withoutPlan = append(l.withoutPlan, map[string][]byte{})
	}
	if count := len(l.withoutPlan); count > 1 {
		l.withoutPlan[0][SecretCountKey] = []byte(strconv.Itoa(count))
	}
	return l, nil
}

// encodeRecord returns the record for the first Secret. If that had to leave out the longest masks, it returns the whole record too.
func encodeRecord(record job.Record) (first, whole []byte, err error) {
	if first, err = json.Marshal(record); err != nil || len(first) <= maxRecordInFirst {
		return first, nil, err
	}
	whole = first
	record.Masks = slices.SortedStableFunc(slices.Values(record.Masks), func(a, b string) int { return len(a) - len(b) })
	for len(first) > maxRecordInFirst && len(record.Masks) > 0 && err == nil {
		record.Masks = record.Masks[:len(record.Masks)*3/4]
		first, err = json.Marshal(record)
	}
	return first, whole, err
}

// addValues puts each distinct value of the containers' variables in the last Secret, or in a new one if that is full.
func (l *secretLayout) addValues(containers []job.Container) {
	room := roomIn(l.withoutPlan[len(l.withoutPlan)-1])
	for _, container := range containers {
		for _, variable := range container.Variables {
			if _, isStored := l.values[variable.Value]; isStored {
				continue
			}
			if len(variable.Value) > room {
				l.withoutPlan = append(l.withoutPlan, map[string][]byte{})
				room = roomIn(nil)
			}
			place := valuePlace{secret: len(l.withoutPlan) - 1, key: "v" + strconv.Itoa(len(l.values))}
			l.values[variable.Value] = place
			l.withoutPlan[place.secret][place.key] = []byte(variable.Value)
			room -= len(variable.Value)
		}
	}
}

// roomIn returns how many more bytes a Secret can take. It keeps a few for SecretCountKey.
func roomIn(data map[string][]byte) int {
	room := corev1.MaxSecretSize - len(strconv.Itoa(maxSecrets))
	for key, value := range data {
		if key != SecretCountKey {
			room -= len(value)
		}
	}
	return max(room, 0)
}

// withPlan returns the Secrets' content. Each has a part of the plan, which may be empty.
func (l *secretLayout) withPlan(encoded []byte) (SecretData, error) {
	var all SecretData
	for _, data := range l.withoutPlan {
		size := min(roomIn(data), len(encoded))
		data = maps.Clone(data)
		data[PlanKey] = encoded[:size]
		encoded = encoded[size:]
		all = append(all, data)
	}
	if len(encoded) > 0 {
		return nil, errors.New("the first lines of the job's log have outgrown its Secret")
	}
	return all, nil
}

// SecretCount returns how many Secrets a job has, given the first.
func SecretCount(first map[string][]byte) int {
	count, _ := strconv.Atoi(string(first[SecretCountKey]))
	return min(max(count, 1), maxSecrets)
}

// Record returns the job's whole record.
func (d SecretData) Record() (job.Record, error) {
	if whole := d[1:].join(RecordKey); len(whole) > 0 {
		return job.DecodeRecord(whole)
	}
	return job.DecodeRecord(d[0][RecordKey])
}

// Plan returns the job's plan, if this release has written it.
func (d SecretData) Plan() (*job.Plan, error) {
	plan, err := job.DecodePlan(bytes.NewReader(d.join(PlanKey)))
	if err == nil {
		plan.PullSecret = d[0][corev1.DockerConfigJsonKey]
	}
	return plan, err
}

func (d SecretData) join(key string) (joined []byte) {
	for _, data := range d {
		joined = append(joined, data[key]...)
	}
	return joined
}
