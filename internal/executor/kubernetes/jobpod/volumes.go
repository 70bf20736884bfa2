package jobpod

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// startMarkerPath is where a container has its startMarkerMount.
const startMarkerPath = "/.berth-mark"

var (
	agentVolumes = []string{SharedVolume, PlanVolume, StartedVolume, NoticeVolume}
	agentPaths   = []string{job.SharedDir, path.Dir(job.PlanFile), job.StartedDir, path.Dir(job.NoticeFile), startMarkerPath}
	emptyDir     = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
)

// volume is a volume and its mount, before a job's variables are filled in.
type volume struct {
	// kind is its list in [runners.kubernetes.volumes].
	kind   string
	mount  corev1.VolumeMount
	source corev1.VolumeSource
}

// isPersistent reports whether what one job writes there may be there for the next.
func (v volume) isPersistent() bool {
	return !v.mount.ReadOnly && slices.Contains([]string{"host_path", "pvc", "nfs", "csi"}, v.kind)
}

func configuredVolumes(settings config.Volumes) ([]volume, error) {
	var list []volume
	add := func(kind, name, mountPath, subPath string, readOnly bool, propagation string, source corev1.VolumeSource) {
		list = append(list, volume{kind, corev1.VolumeMount{
			Name:             name,
			MountPath:        mountPath,
			SubPath:          subPath,
			ReadOnly:         readOnly,
			MountPropagation: unlessZero(corev1.MountPropagationMode(propagation)),
		}, source})
	}
	for _, v := range settings.HostPath {
		add("host_path", v.Name, v.MountPath, v.SubPath, v.ReadOnly, v.MountPropagation,
			corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: cmp.Or(v.HostPath, v.MountPath)}})
	}
	for _, v := range settings.Secret {
		add("secret", v.Name, v.MountPath, v.SubPath, v.ReadOnly, "",
			corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: v.Name, Items: items(v.Items)}})
	}
	for _, v := range settings.PVC {
		add("pvc", v.Name, v.MountPath, v.SubPath, v.ReadOnly, v.MountPropagation, corev1.VolumeSource{}) // expandVolume sets the claim's name
	}
	for _, v := range settings.ConfigMap {
		add("config_map", v.Name, v.MountPath, v.SubPath, v.ReadOnly, "", corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: v.Name}, Items: items(v.Items)},
		})
	}
	for _, v := range settings.EmptyDir {
		source := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMedium(v.Medium)}
		if v.SizeLimit != "" {
			limit, err := ParseQuantity(v.SizeLimit)
			if err != nil {
				return nil, fmt.Errorf("%svolumes.empty_dir.size_limit: %w", settingsPrefix, err)
			}
			source.SizeLimit = &limit
		}
		add("empty_dir", v.Name, v.MountPath, v.SubPath, false, v.MountPropagation, corev1.VolumeSource{EmptyDir: source})
	}
	for _, v := range settings.CSI {
		add("csi", v.Name, v.MountPath, v.SubPath, v.ReadOnly, "", corev1.VolumeSource{
			CSI: &corev1.CSIVolumeSource{
				Driver:           v.Driver,
				FSType:           unlessZero(v.FSType),
				ReadOnly:         &v.ReadOnly,
				VolumeAttributes: v.VolumeAttributes,
			},
		})
	}
	for _, v := range settings.NFS {
		add("nfs", v.Name, v.MountPath, v.SubPath, v.ReadOnly, "",
			corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: v.Server, Path: v.Path, ReadOnly: v.ReadOnly}})
	}
	return list, nil
}

func items(paths map[string]string) []corev1.KeyToPath {
	return mapSlice(slices.Sorted(maps.Keys(paths)), func(key string) corev1.KeyToPath { return corev1.KeyToPath{Key: key, Path: paths[key]} })
}

// assignDirVolumes finds the volumes that hold checkouts and caches, and adds the one for checkouts if the config has none.
func (t *Template) assignDirVolumes(cacheDir string) {
	if builds, found := t.volumeAt(t.executorInfo.BuildsDir); found {
		t.executorInfo.KeepsBuilds = builds.isPersistent()
	} else {
		t.configVolumes = slices.Insert(t.configVolumes, 0, volume{"empty_dir", corev1.VolumeMount{Name: RepoVolume, MountPath: t.executorInfo.BuildsDir}, emptyDir})
	}
	for dir := cacheDir; dir != "/"; dir = path.Dir(dir) {
		if holder, found := t.volumeAt(dir); found {
			if holder.isPersistent() {
				t.executorInfo.CacheDir = cacheDir
			}
			return
		}
	}
}

// volumeAt returns the volume that every job has at dir.
func (t *Template) volumeAt(dir string) (volume, bool) {
	for _, v := range t.configVolumes {
		fixed := job.Expand(v.mount.MountPath, func(name string) string {
			if name == "CI_BUILDS_DIR" {
				return t.executorInfo.BuildsDir
			}
			return "$" + name
		})
		if path.Join("/", fixed) == dir {
			return v, true
		}
	}
	return volume{}, false
}

// volumes returns all of the pod's volumes, and the mounts that every container has.
func (b *builder) volumes() (volumes []corev1.Volume, mounts []corev1.VolumeMount, err error) {
	for _, configured := range b.configVolumes {
		v, err := b.expandVolume(configured)
		if err == nil {
			err = v.checkConflicts(volumes, mounts)
		}
		if err != nil {
			return nil, nil, job.Failf(gitlab.ConfigurationError, "%svolumes.%s: volume %q: %v", settingsPrefix, v.kind, configured.mount.Name, err)
		}
		if !slices.ContainsFunc(volumes, func(other corev1.Volume) bool { return other.Name == v.mount.Name }) {
			volumes = append(volumes, corev1.Volume{Name: v.mount.Name, VolumeSource: v.source})
		}
		mounts = append(mounts, v.mount)
	}
	return append(volumes, b.agentVolumes()...), mounts, nil
}

// expandVolume returns the volume with the job's variables filled in.
func (b *builder) expandVolume(v volume) (_ volume, err error) {
	if v.mount.MountPath, err = b.plan.ExpandPath("mount_path", v.mount.MountPath, b.variable); err != nil {
		return v, err
	}
	if v.mount.SubPath, err = b.plan.ExpandPath("sub_path", v.mount.SubPath, b.variable); err != nil {
		return v, err
	}
	if path.IsAbs(v.mount.SubPath) {
		return v, fmt.Errorf("sub_path comes to %q, which is not a relative path", v.mount.SubPath)
	}
	if v.kind == "pvc" {
		v.mount.Name = b.expand(v.mount.Name)
		if problems := validation.IsDNS1123Subdomain(v.mount.Name); len(problems) > 0 {
			return v, fmt.Errorf("name comes to %.100q: %s", v.mount.Name, problems[0])
		}
		v.source.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: v.mount.Name}
	}
	v.mount.Name = strings.ReplaceAll(v.mount.Name, ".", "-") // an object's name may have dots, and a volume's may not
	return v, nil
}

// checkConflicts fails if the volume's name or path is taken, by the agent or by an earlier volume.
func (v volume) checkConflicts(volumes []corev1.Volume, mounts []corev1.VolumeMount) error {
	at := path.Join("/", v.mount.MountPath)
	switch {
	case slices.Contains(agentVolumes, v.mount.Name):
		return errors.New("the agent has a volume of that name")
	case slices.ContainsFunc(agentPaths, func(own string) bool { return strings.HasPrefix(at+"/", own+"/") }):
		return fmt.Errorf("the agent needs %s", at)
	case slices.ContainsFunc(mounts, func(other corev1.VolumeMount) bool { return path.Join("/", other.MountPath) == at }):
		return fmt.Errorf("another volume is mounted at %s", at)
	case slices.ContainsFunc(volumes, func(other corev1.Volume) bool {
		return other.Name == v.mount.Name && !reflect.DeepEqual(other.VolumeSource, v.source)
	}):
		return errors.New("a different volume has that name")
	}
	return nil
}

func (b *builder) agentVolumes() []corev1.Volume {
	list := []corev1.Volume{{Name: SharedVolume, VolumeSource: emptyDir}, {Name: PlanVolume, VolumeSource: b.planVolume()}}
	annotation := func(file, key string) corev1.DownwardAPIVolumeFile {
		return corev1.DownwardAPIVolumeFile{Path: path.Base(file), FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + key + "']"}}
	}
	notices := &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		annotation(job.NoticeFile, NoticeAnnotation),
		annotation(job.DelayFile, DelayAnnotation),
	}}
	if slices.ContainsFunc(b.plan.Services, func(service job.Container) bool { return service.HealthPort != 0 }) {
		notices.Items = append(notices.Items, annotation(job.EndedServicesFile, EndedServicesAnnotation))
	}
	if b.plan.Record.DebugServices {
		notices.Items = append(notices.Items, annotation(job.ServiceLogsFile, ServiceLogsAnnotation))
	}
	if len(b.plan.Services) > 0 {
		list = append(list, corev1.Volume{Name: StartedVolume, VolumeSource: emptyDir})
	}
	return append(list, corev1.Volume{Name: NoticeVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: notices}})
}

// planVolume returns the source of the helper's plan, with a file for each Secret.
func (b *builder) planVolume() corev1.VolumeSource {
	itemsOf := func(position int) []corev1.KeyToPath {
		return []corev1.KeyToPath{{Key: PlanKey, Path: path.Base(job.PlanPart(job.PlanFile, position))}}
	}
	count := len(b.secrets.withoutPlan)
	if count == 1 {
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: b.id.Name, Items: itemsOf(0)}}
	}
	projected := &corev1.ProjectedVolumeSource{}
	for position := range count {
		projected.Sources = append(projected.Sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: SecretName(b.id.Name, position)},
			Items:                itemsOf(position),
		}})
	}
	return corev1.VolumeSource{Projected: projected}
}
